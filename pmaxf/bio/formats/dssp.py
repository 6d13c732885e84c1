"""Labels from DSSP (Kabsch and Sander, 1983): its classic output, its mmCIF output, and the RCSB's `ss.txt`."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from Bio.Data.PDBData import protein_letters_3to1_extended

from pmaxf.bio.formats.part import FilePart, Stretch
from pmaxf.bio.text_files import TextFile
from pmaxf.errors import InputError

_CLASSIC_TITLE = re.compile(r"[=*]{4} Secondary Structure Definition|#  RESIDUE AA STRUCTURE", re.IGNORECASE)
_RCSB_HEADER = re.compile(r">(?P<name>\S+):(?P<kind>sequence|secstr|disorder)")
_CHAIN, _RESIDUE, _STATE, _LAST_FIXED = 11, 13, 16, 38  # columns of a classic line, from 0


class _Residue(NamedTuple):
    chain: str
    stretch: int
    """A number that its whole unbroken stretch shares."""
    letter: str
    state: str


def is_classic(head: list[str]) -> bool:
    return any(map(_CLASSIC_TITLE.match, head))


def read_classic(file: TextFile) -> Iterator[FilePart]:
    stated_count = None
    for line in file.raw_lines:
        if "TOTAL NUMBER OF RESIDUES" in line:
            stated_count = line[:5].strip()
        if line.lstrip().startswith("#  RESIDUE"):
            break
    residues = []
    n_breaks = 0
    for number, line in enumerate(filter(str.strip, file.raw_lines), 1):
        if line[:5].strip() != str(number) or len(line) < _LAST_FIXED:
            raise InputError(
                f"Line {number} of the residues in {file.source} is missing or damaged; "
                "give DSSP's output as it was written, one structure in a file."
            )
        if line[_RESIDUE] == "!":
            n_breaks += 1
        else:
            letter = "C" if line[_RESIDUE].islower() else line[_RESIDUE]  # bridged cysteines share a small letter
            residues.append(_Residue(line[_CHAIN].strip(), n_breaks, letter, line[_STATE]))
    if not residues or stated_count not in (None, str(len(residues))):
        raise InputError(f"{file.source} lists {len(residues)} of its {stated_count or 0} residues; run DSSP again.")
    return _chains(file, residues)


def is_mmcif(head: list[str]) -> bool:
    return any(line.startswith("data_") for line in head) and any(line.startswith("_") for line in head)


def read_mmcif(file: TextFile) -> Iterator[FilePart]:
    """The category `dssp_struct_summary` of mkdssp. Chains take their authors' names, as in the classic output."""
    from Bio.PDB.MMCIF2Dict import MMCIF2Dict  # a slow import

    try:
        items = MMCIF2Dict(io.StringIO("\n".join(file.raw_lines)))
        chain_ids = items.get("_atom_site.label_asym_id", ())
        author_names = dict(zip(chain_ids, items.get("_atom_site.auth_asym_id", ()), strict=False))
        keys = "label_asym_id", "label_seq_id", "label_comp_id", "secondary_structure"
        rows = zip(*(items[f"_dssp_struct_summary.{key}"] for key in keys), strict=True)
        residues = []
        for at, (chain, number, compound, state) in enumerate(rows):
            letter = protein_letters_3to1_extended.get(compound, "X")
            stretch = int(number) - at  # it changes where the numbers skip
            residues.append(_Residue(author_names.get(chain, chain), stretch, letter, state))
    except KeyError:
        raise InputError(f"{file.source} has no table dssp_struct_summary; give what mkdssp makes of it.") from None
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"{file.source} cannot be read as mmCIF: {error}. Copy it again.") from None
    return _chains(file, residues)


def _chains(file: TextFile, residues: list[_Residue]) -> Iterator[FilePart]:
    chains = defaultdict(list)
    for (chain, _), members in groupby(residues, lambda residue: (residue.chain, residue.stretch)):
        _, _, letters, states = zip(*members, strict=True)
        chains[chain].append(Stretch("".join(letters), re.sub("[ .]", "-", "".join(states))))
    for chain, stretches in chains.items():
        title = f"{file.stem}_{chain}" if len(chains) > 1 else file.stem
        yield FilePart(title, file.source, stretches=stretches, is_titled=False)


def is_rcsb(head: list[str]) -> bool:
    return any(map(_RCSB_HEADER.fullmatch, head))


def read_rcsb(file: TextFile) -> Iterator[FilePart]:
    """Records `>101M:A:sequence`, `:secstr` and perhaps `:disorder`, wrapped alike. A blank is coil."""
    chains: dict[str, dict[str, list[str]]] = defaultdict(dict)
    lines: list[str] = []
    for line in map(str.rstrip, file.raw_lines):
        if not line.startswith(">"):
            lines.append(line)
        elif (header := _RCSB_HEADER.fullmatch(line)) and header["kind"] not in chains[header["name"]]:
            lines = chains[header["name"]][header["kind"]] = []
        else:
            raise InputError(f"{line!r} in {file.source} is repeated, or not like the RCSB's other headers; remove it.")
    for name, records in chains.items():
        if not (sequence := list(filter(None, records.get("sequence", ())))):
            raise InputError(f"{name!r} in {file.source} has no sequence; add the record '>{name}:sequence'.")
        part = FilePart(name, file.source, "".join(sequence))
        if "secstr" in records:
            part.labels = _filled(records["secstr"], sequence, f"{name!r} in {file.source}")
        if "disorder" in records:
            part.resolved = np.array([mark != "X" for mark in "".join(records["disorder"])])
        yield part


def _filled(lines: list[str], sequence: list[str], where: str) -> str:
    """The labels under these lines of sequence. Editors strip final blanks, so each line is padded again."""
    if len(lines) < len(sequence) or any(lines[len(sequence) :]):
        raise InputError(f"The labels of {where} are not wrapped like its sequence; keep its blank lines as they were.")
    return "".join(line.ljust(len(above)) for line, above in zip(lines, sequence, strict=False)).replace(" ", "-")
