"""Protein structures, reduced to their sequences and the residues that touch."""

import io
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from Bio.Data.PDBData import protein_letters_3to1_extended
from Bio.PDB.MMCIFParser import MMCIFParser
from Bio.PDB.PDBExceptions import PDBConstructionException
from Bio.PDB.PDBParser import PDBParser
from scipy.spatial import KDTree

from pmaxf.bio.chains import AMBIGUOUS, residue_codes
from pmaxf.bio.text_files import TextFile, text_files
from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike

CONTACT_DISTANCE = 6.4
"""In ångströms, between the centres of two side chains."""
LEAST_SEPARATION = 4
"""In residues. Closer ones touch in any fold."""
_PDB_WIDTH = 80
_BACKBONE = {"N", "CA", "C", "O", "OXT"}
_PEPTIDE_BOND = (1.0, 2.0)  # ångströms from C to the next N
_ALPHA_STEP = (2.7, 4.3)  # between neighbouring alpha carbons, cis or trans
# The columns of a PDB file's line: the atom's name, its conformation, the residue's number, and that with its chain.
_ATOM, _ALTERNATIVE, _NUMBER, _RESIDUE = slice(12, 16), 16, slice(22, 26), slice(21, 27)


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    sequence: str
    contacts: np.ndarray
    """Pairs of positions."""

    def __len__(self) -> int:
        return len(self.sequence)


def read_structures(path: PathLike) -> list[Structure]:
    """Each protein chain of a PDB or mmCIF file, or of a folder or an archive of them. Only first models count."""
    structures = [structure for file in text_files(path) for structure in _chains(file)]
    if not structures:
        raise InputError(f"{path} holds no files; give PDB or mmCIF files.")
    return structures


def _chains(file: TextFile) -> list[Structure]:
    is_mmcif = file.suffix in (".cif", ".mmcif")
    # PDB has fixed columns, and a no-break space from a web page would make Biopython drop its line in silence.
    lines = [line.replace("\xa0", " ").ljust(_PDB_WIDTH) + "\n" for line in file.lines]
    parser = MMCIFParser(QUIET=True) if is_mmcif else PDBParser(QUIET=True)
    try:
        pieces = [lines] if is_mmcif else _uniquely_numbered(lines)
        parsed = [parser.get_structure(file.stem, io.StringIO("".join(piece))) for piece in pieces]
    except (PDBConstructionException, ValueError, KeyError, IndexError) as error:
        raise InputError(f"{file.source} cannot be read as a structure: {error} Copy it again.") from None
    first_models = [next(iter(structure), ()) for structure in parsed]
    polymers = [
        (chain.id, residues)
        for model in first_models
        for chain in model
        if (residues := _without_ligands(list(filter(_is_amino_acid, chain))))
    ]
    chains = dict(polymers)
    if len(chains) < len(polymers):  # some share a name, so all are numbered
        chains = {f"{name.strip()}{number}": residues for number, (name, residues) in enumerate(polymers, 1)}
    if not chains:
        raise InputError(f"{file.source} holds no amino acids; give only PDB or mmCIF files of proteins.")
    return [_structure(f"{file.stem}:{name}" if len(chains) > 1 else file.stem, own) for name, own in chains.items()]


def _uniquely_numbered(lines: list[str]) -> list[list[str]]:
    """A PDB file's first model, in pieces if two chains share a name and their numbers, as simulations often write.

    Biopython knows a residue by those two, and would drop the second chain. A piece ends at TER or where numbers fall.
    """
    model = list(takewhile(lambda line: not line.startswith("END"), lines))
    alphas = [(line[_ALTERNATIVE], line[_RESIDUE]) for line in model if line[:4] == "ATOM" and line[_ATOM] == " CA "]
    if len(set(alphas)) == len(alphas):
        return [model]
    pieces: list[list[str]] = []
    previous = None
    for line in model:
        if line.startswith("TER"):
            previous = None
        elif line.startswith(("ATOM", "HETATM")):
            number = int(line[_NUMBER])
            if previous is None or number < previous:
                pieces.append([])
            pieces[-1].append(line)
            previous = number
    return pieces


def _is_amino_acid(residue: Any) -> bool:
    letter = protein_letters_3to1_extended.get(residue.get_resname(), "X")
    return "CA" in residue and residue_codes(letter)[0] != AMBIGUOUS


def _without_ligands(residues: list[Any]) -> list[Any]:
    """A chain without the amino acids that are its ligands, which files list after it under the same chain name.

    They are the last bonded runs, if those have only HETATM records or are one whole amino acid, with its OXT. A
    modified residue such as selenomethionine is HETATM too, but is bonded to the chain or lies inside it.
    """
    stop = len(residues)
    while stop:
        start = stop - 1
        while start and _are_bonded(residues[start - 1], residues[start]):
            start -= 1
        run = residues[start:stop]
        is_all_hetatm = all(residue.id[0].strip() for residue in run)
        if not (is_all_hetatm or (len(run) == 1 and "OXT" in run[0])):
            break
        stop = start
    return residues[:stop]


def _are_bonded(first: Any, second: Any) -> bool:
    if "C" in first and "N" in second:
        distance, (low, high) = first["C"] - second["N"], _PEPTIDE_BOND
    else:
        distance, (low, high) = first["CA"] - second["CA"], _ALPHA_STEP
    return bool(low < distance < high)


def _structure(name: str, residues: list[Any]) -> Structure:
    pairs = KDTree([_centre(residue) for residue in residues]).query_pairs(CONTACT_DISTANCE, output_type="ndarray")
    sequence = "".join(protein_letters_3to1_extended[residue.get_resname()] for residue in residues)
    return Structure(name, sequence, pairs[pairs[:, 1] - pairs[:, 0] >= LEAST_SEPARATION])


def _centre(residue: Any) -> np.ndarray:
    side = [atom.coord for atom in residue if atom.id not in _BACKBONE and atom.element not in ("H", "D")]
    return np.mean(side or [residue["CA"].coord], axis=0)
