"""Refuse LP and MPS text that HiGHS reads without complaint, but not as its author meant."""

import re

from pmaxf.errors import InputError

_SECTION = re.compile(r"\n(RHS|RANGES|BOUNDS)[ \t]*((?:\n[ \t*].*|\n)*)", re.IGNORECASE)
_KEYWORD_AS_NAME = re.compile(r"\n[ \t]+(NAME|OBJSENSE|QSECTION|QCMATRIX|CSECTION)[ \t]+\S+[ \t]+\S", re.IGNORECASE)
# A decimal comma, a typographic minus or space, or a product: the LP grammar takes them all as parts of a name.
_ARITHMETIC_AS_NAME = re.compile(r"^,\d|^[−–—×·]|\s|−")


def mps_maximizes(text: str) -> bool:
    """The sense of an MPS file, whose text starts with a line end. HiGHS misses `OBJSENSE MAXIMIZE` on one line."""
    if stated := re.search(r"\n[ \t]*OBJSENSE\b(?:\s|\n\*.*)*([^\s*]\S*)", text, re.IGNORECASE):
        if stated[1][:3].upper() not in ("MAX", "MIN"):
            raise InputError(f"OBJSENSE is {stated[1]!r}; write MAX or MIN.")
        return stated[1][:3].upper() == "MAX"
    if "\n*SENSE:Max" in text:
        raise InputError("Only a comment says to maximise, which solvers ignore. Add the line OBJSENSE MAX or MIN.")
    return False


def check_mps(text: str, is_fixed: bool) -> None:
    if clash := _KEYWORD_AS_NAME.search(text):
        line = text.count("\n", 0, clash.end())
        raise InputError(f"Line {line} uses the keyword {clash[1]} as a name; rename it.")
    if named := re.search(r"\nOBJNAME\s+(\S+)", text, re.IGNORECASE):
        first = re.search(r"\n[ \t]+N[ \t]+(\S+)", text)
        if first is None or first[1] != named[1]:
            raise InputError(f"OBJNAME picks {named[1]}, but the first N row is the objective; move it to the top.")
    for section, body in _SECTION.findall(text):
        lines = [line for line in body.splitlines() if line.strip() and not line.startswith("*")]
        sets = {_set_name(section.upper(), line, is_fixed) for line in lines} - {""}
        if len(sets) > 1:
            raise InputError(f"{section} holds several sets ({', '.join(sorted(sets)[:3])}); keep only one.")


def check_lp_names(columns: list[str]) -> None:
    known = set(columns)
    for name in columns:
        numerator, _, divisor = name.rpartition("/")
        is_quotient = numerator in known and divisor.replace(".", "").isdigit()
        if is_quotient or name.count("(") != name.count(")") or _ARITHMETIC_AS_NAME.search(name):
            raise InputError(
                f"{name!r} would be read as the name of a variable. Write each term as a sign, a number with a "
                "decimal point and a name, without brackets or division."
            )


def _set_name(section: str, line: str, is_fixed: bool) -> str:
    if is_fixed:
        return line[4:12].strip()
    words = line.split()
    if section != "BOUNDS":
        return words[0] if len(words) % 2 else ""
    return words[1] if len(words) == 4 or (len(words) == 3 and words[0] in ("FR", "MI", "PL")) else ""
