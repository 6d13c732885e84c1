import sys

from pmaxf.cli.main import main

sys.exit(main())
