"""What a command's module is written with.

The table in `invocation.py` names a function that declares the command's arguments and the function that runs it:

    def declare_info(parser: ArgumentParser) -> None:
        parser.add_argument("problem", type=InputFile)
        parser.set_defaults(run=info)

    def info(arguments: Namespace, team: Team) -> Outcome: ...

Every command also gets `arguments.json` and `arguments.quiet`. Its files are checked before it runs.
`set_defaults(check=function)` adds a quick `function(arguments)` that raises InputError for what else can be
known without running; `pmaxf submit` calls it too.
"""

import argparse
import dataclasses
import json
import math
import os
import sys
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import PosixPath
from typing import Any, NoReturn

from pmaxf.errors import InputError
from pmaxf.io.paths import reason


class InputFile(PosixPath):
    """The `type` of an argument that must be readable, and that no output may overwrite."""


class StartFile(InputFile):
    """An input that the run's own output may replace."""


class OutputFile(PosixPath):
    """The `type` of an argument that names a file to write."""


@dataclass(frozen=True)
class Outcome:
    """What a command prints on standard output, `fields` with --json and `text` without, and its exit code."""

    fields: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    code: int = 0
    is_printed: bool = False
    """The command has printed its output itself, by `print_output`, because it was too long to hold."""


class Parser(argparse.ArgumentParser):
    """Raises InputError where argparse would print and exit, so that only one rank speaks."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **options})
        # Suppressed defaults let a sub-command's parser take these without undoing its parent's.
        flag: dict[str, Any] = {"action": "store_true", "default": argparse.SUPPRESS}
        self.add_argument("--json", help="print one JSON object on standard output", **flag)
        self.add_argument("-q", "--quiet", help="write no log", **flag)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def count(word: str) -> int:
    """The `type` of a positive whole number, which may be written as 1e6."""
    number = float(word)
    if not (number.is_integer() and 1 <= number <= 2**53):
        raise ValueError(word)
    return int(number)


def add_settings(parser: argparse.ArgumentParser, without: Container[str] = ()) -> None:
    """Add a flag for each field of Settings. The log is governed by --quiet."""
    from pmaxf.model.settings import Settings

    group = parser.add_argument_group("settings")
    for setting in dataclasses.fields(Settings):
        if setting.name == "verbose" or setting.name in without:
            continue
        rules = setting.metadata
        form: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if rules["type"] is not bool:
            form = {"type": rules["type"], "choices": rules.get("choices")}
        meaning = rules["help"] + ("" if setting.default is None else f" (default: {setting.default})")
        group.add_argument("--" + setting.name.replace("_", "-"), help=meaning.replace("%", "%%"), **form)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The checked keywords for a solver call, from the flags of `add_settings`."""
    from pmaxf.model.settings import Settings

    values = {setting.name: getattr(arguments, setting.name, None) for setting in dataclasses.fields(Settings)}
    keywords = {name: value for name, value in values.items() if value is not None} | {"verbose": not arguments.quiet}
    Settings.from_keywords(keywords)
    return keywords


def print_output(text: str) -> None:
    """Write to standard output, with no line end added. Call it on the root."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {reason(error)}. Send it where there is room.") from None


def strict_json(value: Any) -> str:
    """JSON that any parser reads: NaN and infinities become null. NumPy values and paths are welcome."""
    return json.dumps(_plain(value), allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
