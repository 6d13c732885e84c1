"""Read the value of a job's option, from the command line, the config file or Python.

Each `as_` function returns the value in its one stored form. For a bad value it raises ValueError with a description of
a good one, which `options.checked` puts into its message.
"""

import math
import re
import shlex
from datetime import time as TimeOfDay
from typing import Any

_DURATION = re.compile(r"(?:(?P<days>[0-9]{1,5})-)?(?P<clock>[0-9]{1,7}(?::[0-9]{1,7}){0,2})")
_SIZE = re.compile(r"(?P<number>[0-9]{1,12}(?:\.[0-9]+)?) ?(?:(?P<unit>[KMGT])(?:I?B)?)?")
_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def as_count(value: Any, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)) or int(value) < least:
        raise ValueError(f"a whole number of at least {least}")
    return int(value)


def as_line(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).isprintable() or value == "":
        raise ValueError("one line of text")
    return str(value)


def as_words(value: Any) -> tuple[str, ...]:
    try:
        words = value if isinstance(value, list | tuple) else shlex.split(as_line(value))
        return tuple(map(as_line, words))
    except ValueError:
        raise ValueError("a list of words, or one line with balanced quotes") from None


def as_shell_lines(value: Any) -> str:
    if not isinstance(value, str) or not all(line.expandtabs().isprintable() for line in value.splitlines()):
        raise ValueError("lines of shell, as one string")
    return "\n".join(value.strip().splitlines())


def as_duration(value: Any) -> str:
    """TOML reads 01:30:00 without quotes as a time of day."""
    text = value.isoformat("seconds") if isinstance(value, TimeOfDay) else str(value).strip()
    seconds_of(text)
    return text


def as_memory(value: Any) -> str:
    """sbatch takes no fractions."""
    megabytes = math.ceil(bytes_of(str(value)) / _BYTES["M"])
    return f"{megabytes // 1024}G" if megabytes % 1024 == 0 else f"{megabytes}M"


def as_sbatch_options(value: Any) -> tuple[str, ...]:
    """Each option with its value as one word, so that sbatch cannot take a stray value for the script."""
    options: list[str] = []
    for word in as_words(value):
        if word.startswith("-") and word.strip("-"):
            options.append(word)
        elif options and re.fullmatch(r"--[\w-]+", options[-1]):
            options[-1] += f"={word}"
        elif options and re.fullmatch(r"-\w", options[-1]):
            options[-1] += word
        else:
            raise ValueError(f"only options for sbatch, which {word!r} is not, and put -- before the command")
    return tuple(options)


def seconds_of(duration: str) -> float:
    """The length of a time limit written as sbatch takes it. Zero means that there is none."""
    if duration.lower() in ("unlimited", "infinite"):
        return math.inf
    if not (match := _DURATION.fullmatch(duration)):
        raise ValueError("minutes, minutes:seconds, hours:minutes:seconds or days-hours")
    parts = [int(part) for part in match["clock"].split(":")]
    starts_with_hours = match["days"] or len(parts) == 3
    units = (3600, 60, 1) if starts_with_hours else (60, 1)
    seconds = 86400 * int(match["days"] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return seconds or math.inf


def bytes_of(memory: str) -> float:
    """As for sbatch, the units are powers of 1024 and a bare number is megabytes."""
    if not (match := _SIZE.fullmatch(memory.strip().upper())):
        raise ValueError("a size such as 500M or 1.5G")
    return float(match["number"]) * _BYTES[match["unit"] or "M"]
