import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder with `data/` and `reference/`; tests that use it are skipped without it."""
    folder = os.environ.get("PMAXF_SHARED")
    if not folder:
        pytest.skip("set PMAXF_SHARED to the folder that holds data/ and reference/")
    return Path(folder)
