"""A protein's profile, as `psiblast -out_ascii_pssm` writes it.

Under a header of the amino acids, each residue has 20 scores, then perhaps 20 percentages, and then perhaps its
information content and the weight of its matches.
"""

import re

import numpy as np

from pmaxf.bio.formats.part import FilePart
from pmaxf.bio.formats.residue_lines import split_residue_lines, table_of_numbers
from pmaxf.bio.protein import AMINO_ACIDS, PROFILE_WIDTHS
from pmaxf.bio.text_files import TextFile
from pmaxf.errors import InputError

_HEADER = re.compile(r"[A-Z](\s+[A-Z]){19}((\s+[A-Z]){20})?")


def is_profile(head: list[str]) -> bool:
    return any(_HEADER.fullmatch(line) and set(line.split()) == set(AMINO_ACIDS) for line in head)


def read_profile(file: TextFile) -> FilePart:
    lines = list(file.lines)
    header, *later_headers = [at for at, line in enumerate(lines) if _HEADER.fullmatch(line)]
    if later_headers:
        count = 1 + len(later_headers)
        raise InputError(f"{file.source} holds {count} profiles; give each protein's in a file of its own.")
    letters = lines[header].split()
    if sorted(letters[:20]) != sorted(AMINO_ACIDS) or letters[20:] not in ([], letters[:20]):
        raise InputError(f"The header of {file.source} does not name each amino acid once; copy the file again.")

    sequence, rows = split_residue_lines(file.source, lines[header + 1 :])
    # Old versions leave no space before a score of -10. They also write inf as the weight of a lone sequence, for
    # which any large number will do.
    table = table_of_numbers(file.source, [row.replace("-", " -").replace("inf", "9").split() for row in rows])
    width = table.shape[1]
    if width not in PROFILE_WIDTHS or width - len(letters) not in (0, 2):
        raise InputError(f"{file.source} has {width} numbers on a line under {len(letters)} headings.")
    order = np.array([letters.index(letter) for letter in AMINO_ACIDS])
    columns = np.r_[order, order + 20, 40, 41][:width]
    return FilePart(file.stem, file.source, sequence, profile=table[:, columns], is_titled=False)
