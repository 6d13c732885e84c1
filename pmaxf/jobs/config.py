"""The config file: a site's defaults for `pmaxf submit`, and the folder that holds the jobs."""

import os
import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from pmaxf.errors import InputError
from pmaxf.io.paths import naming, reason
from pmaxf.io.text.compression import reading_text
from pmaxf.jobs.options import MEMORY_FLAGS, JobOptions, checked

_LARGEST = 2**16  # bytes; a larger file is some other file
_FOR_LOCAL_JOBS = ("modules", "setup")  # the other options describe the queue


class Config(NamedTuple):
    defaults: dict[str, Any]
    folder: Path

    def options(self, given: dict[str, Any], local: bool) -> JobOptions:
        """What was given, over the site's defaults."""
        given = checked(given)
        displaced = []
        if "ranks" in given:  # the site's layout may not hold so many, or so few
            displaced += ["nodes", "ranks_per_node"]
        if any(option.startswith(MEMORY_FLAGS) for option in given.get("sbatch", ())):
            displaced.append("memory")
        defaults = {
            name: value
            for name, value in self.defaults.items()
            if name not in displaced and (not local or name in _FOR_LOCAL_JOBS)
        }
        sbatch = defaults.get("sbatch", ()) + given.get("sbatch", ())  # sbatch lets the later one win
        return JobOptions(**(defaults | given | {"sbatch": sbatch}))


def read_config() -> Config:
    """$PMAXF_CONFIG, or else the user's file, or else the installation's. There need not be one."""
    folder = _xdg_folder("XDG_STATE_HOME", ".local/state") / "pmaxf" / "jobs"
    usual = (_xdg_folder("XDG_CONFIG_HOME", ".config") / "pmaxf" / "config.toml", Path(sys.prefix, "etc", "pmaxf.toml"))
    path = os.environ.get("PMAXF_CONFIG") or next(filter(os.path.exists, usual), None)
    if path is None:
        return Config({}, folder)
    with naming(path):
        values = _read_toml(Path(path))
        if "folder" in values:
            folder = Path(path).absolute().parent / _expanded(values.pop("folder"))
        return Config(checked(values, also_known=["folder"]), folder)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST:
            raise InputError(f"A config file holds at most {_LARGEST:,} bytes; check that this is the right file.")
        with reading_text(path) as stream:
            text = stream.read()
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"The config file cannot be read: {reason(error)}. Check PMAXF_CONFIG.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f'{error}. Write TOML: name = "value" on each line, and # before a comment.') from None


def _expanded(folder: Any) -> str:
    if not isinstance(folder, str) or not folder or not folder.isprintable():
        raise InputError(f"folder is {folder!r}; give a path in quotes.")
    if "$" in (expanded := os.path.expanduser(os.path.expandvars(folder))):
        raise InputError(f"folder is {folder!r}, which names a variable that is not set; set it, or give the path.")
    return expanded


def _xdg_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).absolute()
