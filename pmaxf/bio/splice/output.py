"""Write scored sites and windows, one row at a time, as a table or as GFF3."""

from collections.abc import Iterable
from typing import Any

from pmaxf.bio.gff import GFF_SUFFIXES, Feature, write_gff
from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import plain_suffix
from pmaxf.io.text.spreadsheet import write_csv

SITE_COLUMNS = ("sequence", "start", "end", "strand", "score", "probability", "known")
WINDOW_COLUMNS = ("window", "prediction", "score", "probability")

Row = tuple[Any, ...]
_TERMS = {"AG": "three_prime_cis_splice_site", "GT": "five_prime_cis_splice_site"}  # of the Sequence Ontology
_OTHER_GENOME_FORMATS = (".bed", ".bedgraph", ".gtf", ".vcf", ".fasta", ".fa")


def write_scores(path: PathLike, header: tuple[str, ...], rows: Iterable[Row], pair: str) -> None:
    """In the format that the name asks for. GFF3 takes only rows of SITE_COLUMNS, whose two bases are `pair`."""
    if plain_suffix(path) in _OTHER_GENOME_FORMATS:  # read as BED, which counts from 0, every site would be a base off
        raise InputError(f"Sites are not written as {plain_suffix(path)}; end {path} with .gff3, .tsv or .csv.")
    if plain_suffix(path) not in GFF_SUFFIXES:
        write_csv(path, header, rows, default="\t")
        return
    features = (
        Feature(name, _TERMS[pair], start - 1, end, chance, strand, {"log_odds": score, "known": known})
        for name, start, end, strand, score, chance, known in rows
    )
    write_gff(path, features)
