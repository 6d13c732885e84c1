"""Read proteins from any mixture of files, each in the format that its first lines show."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from itertools import chain, takewhile
from typing import Any

from pmaxf.bio.formats import dssp, profiles, protein_tables, records
from pmaxf.bio.formats import predictors as predictor_formats
from pmaxf.bio.formats.grouping import grouped
from pmaxf.bio.formats.merging import merged
from pmaxf.bio.formats.part import UNNAMED, FilePart
from pmaxf.bio.formats.records import LabelsAre
from pmaxf.bio.protein import Protein
from pmaxf.bio.text_files import TextFile, text_files
from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike, naming

_HEAD_LINES = 20  # that are not blank; they show a file's format
_LONGEST_PEPTIDE_OF_BASES = 40  # a real sequence of nothing but A, C, G, T and N is no longer than this
# PSIPRED leaves .ss2, .horiz and .ss side by side: its probabilities, those rounded, and its first pass.
_INEXACTNESS = {"probabilities": 0, ".horiz": 1, "calls": 2, ".ss": 3}


def read_proteins(
    *paths: PathLike,
    predictors: Mapping[str, PathLike | Iterable[PathLike]] | None = None,
    select: str | None = None,
    skipped: list[str] | None = None,
    needs_labels: bool = True,
) -> list[Protein]:
    """The proteins of files, folders and archives, whose contents tell their formats. Not collective.

    Sequences, labels, masks, profiles and predictions are joined by name; a file that holds no name is known by
    its stem, or else by its sequence. `predictors` gives each predictor's name and its output: paths, or patterns
    with *. `select` is a regular expression that a protein's header must contain. Labels that differ in length from
    their sequence are an error, unless `skipped` is a list, which then gets the name. Without `needs_labels`, lines
    that could be either labels or sequence are an error.
    """
    if strangers := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise InputError(f"A {type(strangers[0]).__name__} is not a file name; call read_proteins(first, second, …).")
    try:
        pattern = re.compile(select or "")
    except re.error as error:
        raise InputError(f"{select!r} is not a regular expression: {error}. Put \\ before + ( [ and |.") from None
    given = _given_parts(paths, LabelsAre.LIKELY if needs_labels else LabelsAre.UNNEEDED)
    predicted = [part for name, own in (predictors or {}).items() for part in _predicted_parts(name, own)]
    groups = grouped(given, predicted)
    if not groups:
        raise InputError(f"There is no protein in {', '.join(map(str, paths))}; give a FASTA file.")
    proteins = []
    for name, parts in groups.items():
        # A predictor's header can hold its verdict, such as "| TM", which must not choose the proteins.
        titles = list(dict.fromkeys(part.title for part in parts if part is parts[0] or not part.predictions))
        if any(map(pattern.search, titles)) and (protein := _protein(name, parts, titles, skipped)):
            proteins.append(protein)
    if not proteins:
        raise InputError("Every protein was skipped." if skipped else f"No header contains {select!r}.")
    if len(proteins[0]) > _LONGEST_PEPTIDE_OF_BASES and all(_is_nucleic(one.sequence) for one in proteins):
        raise InputError(f"{proteins[0].name!r} is DNA or RNA, not a protein; translate it first.")
    return proteins


def _protein(name: str, parts: list[FilePart], titles: list[str], skipped: list[str] | None) -> Protein | None:
    fields = merged(name, parts)
    n_residues = len(fields["sequence"])
    n_labels = len(fields["labels"]) if "labels" in fields else n_residues
    with naming(" and ".join(dict.fromkeys(part.source for part in parts))):
        if n_labels == n_residues:
            return Protein(name, description="\n".join(titles), **fields)
        if skipped is None:
            raise InputError(
                f"{name!r} has {n_residues:,} residues but {n_labels:,} labels; "
                "correct them, or leave such proteins out with --skip-mismatched."
            )
    skipped.append(name)
    return None


def _is_nucleic(sequence: str) -> bool:
    letters = set(sequence)
    return len(letters) >= 4 and letters <= set("ACGTUN")


def expanded(path: PathLike) -> list[str]:
    """The files that a pattern matches. The shell leaves a * alone after NAME=."""
    path = os.path.expanduser(path)
    return [path] if os.path.exists(path) else sorted(glob.glob(path)) or [path]


def _given_parts(paths: Iterable[PathLike], labels_are: LabelsAre) -> list[FilePart]:
    parts = [part for path in paths for file in text_files(path) for part in _parts(file, labels_are)]
    for part in parts:
        if UNNAMED in part.predictions:
            raise InputError(f"{part.source} is a predictor's output; give it a name, as --predictor NAME=PATH.")
    return parts


def _predicted_parts(name: str, paths: PathLike | Iterable[PathLike]) -> list[FilePart]:
    """One predictor's files, in which labels are its calls. Plain sequences among them are passed over."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    files = (file for path in paths for match in expanded(path) for file in text_files(match))
    found = [
        prediction
        for file in files
        for part in _parts(file, LabelsAre.CERTAIN)
        if (prediction := _as_prediction(name, part, file.suffix))
    ]
    if not found:
        raise InputError(f"There is no prediction in {', '.join(map(str, paths))}; give the output of {name}.")
    return found


def _as_prediction(name: str, part: FilePart, suffix: str) -> FilePart | None:
    if part.stretches:
        raise InputError(f"{part.source} holds DSSP's labels; give it with the sequences, not as a predictor.")
    sequence, calls = (None, part.sequence) if part.may_be_labels else (part.sequence, part.labels)
    if part.predictions:
        kind, prediction = "probabilities", _chosen(name, part)
    elif calls:
        kind, prediction = "calls", calls
    else:
        return None
    return FilePart(
        part.title,
        part.source,
        sequence,
        predictions={name: prediction},
        is_titled=part.is_titled,
        inexactness=_INEXACTNESS.get(suffix, _INEXACTNESS[kind]),
    )


def _chosen(name: str, part: FilePart) -> Any:
    """Of the predictions in one file: the one with this name, JNet's final one, or the only one."""
    for key in (name, "JNet"):
        if key in part.predictions:
            return part.predictions[key]
    if len(part.predictions) > 1:
        raise InputError(f"{part.source} holds the predictors {', '.join(part.predictions)}; use one of those names.")
    return next(iter(part.predictions.values()))


def _parts(file: TextFile, labels_are: LabelsAre) -> Iterable[FilePart]:
    """What a file holds, in whichever format its first lines show."""
    head, file = _with_head(file)
    above_records = list(takewhile(lambda line: not line.startswith(">"), head))
    has_records = len(above_records) < len(head)
    if dssp.is_rcsb(head):
        return dssp.read_rcsb(file)
    if has_records and not protein_tables.is_netsurfp(above_records):  # NetSurfP's rows start with > too
        return records.read_records(file, labels_are)
    if dssp.is_classic(head):
        return dssp.read_classic(file)
    if dssp.is_mmcif(head):
        return dssp.read_mmcif(file)
    if profiles.is_profile(head):
        return [profiles.read_profile(file)]
    if predictor_formats.is_jnet(head):
        return [predictor_formats.read_jnet(file)]
    if predictor_formats.is_ss2(head):
        return predictor_formats.read_ss2(file)
    if predictor_formats.is_horiz(head):
        return predictor_formats.read_horiz(file)
    if header := protein_tables.find_header(head):
        return protein_tables.read_protein_table(file, *header)
    if records.is_alternating(head):
        return records.read_alternating(file)
    return records.read_records(file, labels_are)  # FASTA under a long title; anything else is refused there


def _with_head(file: TextFile) -> tuple[list[str], TextFile]:
    """The first lines that are not blank, and the file with those lines put back."""
    taken, head = [], []
    for line in file.raw_lines:
        taken.append(line)
        if line.strip():
            head.append(line.strip())
        if len(head) == _HEAD_LINES:
            break
    return head, file._replace(raw_lines=chain(taken, file.raw_lines))
