"""GFF3 output, after version 1.26 of the Sequence Ontology's specification."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import writing_text
from pmaxf.io.text.spreadsheet import check_table_name

GFF_SUFFIXES = (".gff", ".gff3")
_RESERVED_IN_NAMES = re.compile(r"[^a-zA-Z0-9.:^*$@!+_?|-]")
_RESERVED_IN_ATTRIBUTES = re.compile(r"[\x00-\x1f\x7f%;=&,]")


class Feature(NamedTuple):
    """A stretch `sequence[start:stop]`, counted as Python does; the file counts from 1 and includes the end."""

    sequence: str
    kind: str
    """A Sequence Ontology term."""
    start: int
    stop: int
    score: float
    strand: str = "."
    attributes: Mapping[str, object] | None = None


def write_gff(path: PathLike, features: Iterable[Feature]) -> None:
    """Write the file whole or not at all."""
    check_table_name(path)
    with writing_text(path) as stream:
        stream.write("##gff-version 3\n")
        stream.writelines(map(_line, features))


def _line(feature: Feature) -> str:
    name = _escaped(feature.sequence, _RESERVED_IN_NAMES)
    pairs = (feature.attributes or {}).items()
    attributes = ";".join(f"{key}={_escaped(str(value), _RESERVED_IN_ATTRIBUTES)}" for key, value in pairs) or "."
    place = f"{feature.start + 1}\t{feature.stop}"
    return f"{name}\tpmaxf\t{feature.kind}\t{place}\t{feature.score:.4g}\t{feature.strand}\t.\t{attributes}\n"


def _escaped(text: str, reserved: re.Pattern[str]) -> str:
    return reserved.sub(lambda found: quote(found[0], safe="").replace("~", "%7E"), text)  # `quote` keeps ~
