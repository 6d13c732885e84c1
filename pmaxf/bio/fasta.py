"""Plain FASTA, for proteins and for DNA."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from Bio.SeqIO.FastaIO import SimpleFastaParser

from pmaxf.bio.text_files import TextFile, text_files
from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike

_BARE_SEQUENCE = re.compile(r"[A-Za-z]{20,}\*?")  # longer than any word of a title
_PLACEHOLDER = "Sequenceunavailable"  # Ensembl's BioMart writes these two words, whose letters are all amino acids
_REMEDIES = dict.fromkeys("-.", "Remove alignment gaps.") | {"*": "If it is a stop codon, cut there or write X."}


@dataclass(frozen=True)
class Alphabet:
    noun: str
    letters: str
    stops: tuple[str, ...] = ()
    """How a translation may mark its stop codon."""

    def clean(self, sequence: str, where: str) -> str:
        """The sequence in upper case, without white space or a final stop. `where` names it in errors."""
        sequence = "".join(sequence.split())
        if sequence.endswith(self.stops):
            sequence = sequence[:-1]
        if sequence in ("", _PLACEHOLDER):
            raise InputError(f"{where} has no sequence; add it or remove the record.")
        if stray := re.search(f"[^{self.letters}{self.letters.lower()}]", sequence):
            remedy = _REMEDIES.get(stray[0], "Correct or remove it.")
            raise InputError(
                f"{where} has {stray[0]!r} at position {stray.start() + 1}, which is not {self.noun}. {remedy}"
            )
        return sequence.upper()


PROTEIN = Alphabet("an amino acid", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", ("*", "."))
DNA = Alphabet("a nucleotide", "ACGTURYSWKMBDHVN")


class FastaRecord(NamedTuple):
    title: str
    """The header line, without its `>`."""
    sequence: str

    @property
    def name(self) -> str:
        """The title's first word."""
        return next(iter(self.title.split()), "")


def read_fasta(path: PathLike, alphabet: Alphabet) -> Iterator[FastaRecord]:
    """Each record of a file, a folder or an archive, checked and in upper case. Holds one at a time."""
    has_records = False
    for file in text_files(path):
        for title, body in _unchecked_records(file):
            has_records = True
            yield FastaRecord(title, alphabet.clean(body, f"{title!r} in {file.source}"))
    if not has_records:
        raise InputError(f"{path} holds no files; give a FASTA file.")


def _unchecked_records(file: TextFile) -> Iterator[FastaRecord]:
    return (FastaRecord(title.strip(), body) for title, body in SimpleFastaParser(map(str.strip, record_lines(file))))


def record_lines(file: TextFile) -> Iterator[str]:
    """The lines from the first header on, without comments or blanks. A title above is skipped, never a sequence."""
    line = ""
    for line in file.lines:
        if line.startswith(">"):
            yield line
            joined = (line.removeprefix("\ufeff") for line in file.raw_lines)  # `cat` keeps each file's byte-order mark
            yield from (line for line in joined if line.lstrip()[:1] not in ("", ";"))
            return
        if _BARE_SEQUENCE.fullmatch(line):
            raise InputError(f"{file.source} starts with a sequence that has no header; put a line '>name' above it.")
    if not line:
        raise InputError(f"{file.source} is empty; check that it was saved whole.")
    raise InputError(f"{file.source} is not FASTA: no line starts with '>'. Put a line '>name' above each sequence.")
