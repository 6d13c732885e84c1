"""Make the commands of an array from one with placeholders, such as `maxf {file} --seed {seed}`."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping

from pmaxf.errors import InputError
from pmaxf.io.text.compression import plain_name

Each = Mapping[str, Iterable[object]]
"""The values of each placeholder."""

_MOST_TASKS = 10_000
_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")


def combinations(each: Each, words: list[str]) -> list[dict[str, str]]:
    """For each task, the value of each placeholder. A job that is no array has one task, with no values."""
    lists = {}
    for name, values in each.items():
        if not name.isidentifier() or name == "task":
            raise InputError(f"{name!r} cannot name a placeholder; give a word other than task, and then its values.")
        if not any(f"{{{name}}}" in word or f"{{{name}.stem}}" in word for word in words):
            raise InputError(f"The command has no {{{name}}}; put it where the values of {name} should go.")
        lists[name] = [] if isinstance(values, str) else [str(value) for value in values]
        if not lists[name]:
            raise InputError(f"There are no values for {name}; give a list of at least one.")
    if (count := math.prod(map(len, lists.values()))) > _MOST_TASKS:
        raise InputError(f"The array would have {count:,} tasks; split it into arrays of at most {_MOST_TASKS:,}.")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def filled(words: list[str], values: dict[str, str], task: int) -> list[str]:
    """One task's command. Braces in a value stay as they are, like those that name no placeholder."""
    if not values:
        return words
    stems = {f"{name}.stem": plain_name(value).stem for name, value in values.items()}
    known = {"task": str(task), **values, **stems}
    return [_PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), word) for word in words]
