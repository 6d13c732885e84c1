"""The papers' applications: membrane, coil, secondary structure, splice sites and threading."""

from importlib.util import find_spec

from pmaxf.errors import InputError

if not all(map(find_spec, ("Bio", "xopen"))):
    raise InputError("The sequence tasks need Biopython and xopen; install them with `pip install 'pmaxf[bio]'`.")
