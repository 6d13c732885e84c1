"""The fenced blocks of a Markdown page, and the commands in them. `test_docs.py` says how they are marked."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from itertools import groupby, takewhile

NEEDS = {"data", "slurm", "petsc", "time", "site"}
SHELLS = ("sh", "bash", "shell")

_BLOCK = re.compile(r"^((?:[ \t]*<!--.*-->\n+)*)([ \t]*)```(\w*)\n((?s:.*?))^\2```$", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"<<-? *['\"]?(\w+)['\"]?(.*\n)(?s:.*?)^\1$", re.MULTILINE)
_SITE_PROGRAMS = {"pip", "pipx", "uv", "make", "git", "conda", "mamba", "micromamba", "module", "docker", "apptainer"}
_SITE_PROGRAMS |= {"sudo", "apt-get", "curl", "wget", "pytest", "venv"}
_SLURM_PROGRAMS = {"sbatch", "srun", "salloc", "squeue", "scancel"}


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    marks: dict

    @property
    def commands(self):
        """The words of each simple command, without redirections."""
        if self.language not in SHELLS:
            return []
        script = _HERE_DOCUMENT.sub(r"\2", self.text).replace("\\\n", " ").replace("\n", "\n; ")
        lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        runs = groupby(lexer, lambda word: re.fullmatch(r"[|&;()]+", word) is None)
        found = (list(takewhile(lambda word: not re.match("[<>]", word), run)) for is_word, run in runs if is_word)
        return [words for words in found if words]

    @property
    def needs(self):
        needs = set(self.marks.get("needs", "").replace(",", " ").split())
        for words in self.commands:
            if called := program(words):
                needs |= {"site"} if called in _SITE_PROGRAMS else {"slurm"} if called in _SLURM_PROGRAMS else set()
            needs |= {"time"} if any(re.match(r"benchmarks[./]", word) for word in words) else set()
        return needs

    @property
    def is_plain(self):
        """Whether it only calls pmaxf, with nothing for a shell to do."""
        bare = re.sub(r"(^|\s)#.*", "", self.text)
        return all(words[0] == "pmaxf" for words in self.commands) and not set(bare) & set("$|&;<>()*?`{~[")


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in _BLOCK.finditer(text):
        marks = dict(re.findall(r"<!-- *(\w+):? *(.*?) *-->", found[1]))
        yield Block(text.count("\n", 0, found.start(4)), found[3], textwrap.dedent(found[4]), marks)


def program(words):
    """What a command runs: its first word after any settings of variables, or the module after `python -m`."""
    words = [word for word in words if not re.match(r"\w+=", word)]
    is_module = len(words) > 2 and "python" in words[0] and words[1] == "-m"
    return words[2] if is_module else words[0].rpartition("/")[2] if words else ""


def pmaxf_arguments(words):
    """The words after `pmaxf`, if the command runs it, directly or through a launcher."""
    launchers = ("pmaxf", "mpiexec", "mpirun", "srun", "exec", "time", "timeout", "apptainer")
    if program(words) in launchers and "pmaxf" in words:
        return words[words.index("pmaxf") + 1 :]
    return None
