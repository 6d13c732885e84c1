"""Run a command inside the test's own process."""

import io
import json
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from pmaxf.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    log: str

    @property
    def fields(self):
        return json.loads(self.out, parse_constant=_not_strict)


def run(line):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as log:
        code = main(shlex.split(line))
    return Ran(code, out.getvalue(), log.getvalue())


def _not_strict(constant):
    raise ValueError(f"{constant} is not JSON")
