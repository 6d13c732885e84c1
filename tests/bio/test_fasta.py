import bz2
import gzip
import lzma
import os
import shutil
import tarfile

import pytest

from pmaxf import InputError
from pmaxf.bio.fasta import DNA, PROTEIN, read_fasta
from pmaxf.bio.gff import Feature, write_gff

CLEAN = ">sp|P1|é first one\nMKVLAXUBZ\n>two\nGGHHW\n"
EXPECTED = [("sp|P1|é first one", "MKVLAXUBZ"), ("two", "GGHHW")]
SAVED = {
    "clean.fa": CLEAN.encode(),
    "windows.FASTA": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac é.fa": CLEAN.replace("\n", "\r").encode(),
    "typed.fa": "My proteins\n\n > sp|P1|é first one \n; note\nmkvl\n\nAX\tU BZ*\n\ufeff>two\ngghhw".encode(),
    "a.fa.GZ": gzip.compress(CLEAN.encode()),
    "a.fa.bz2": bz2.compress(CLEAN.encode()),
    "a.fa.xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_give_the_clean_records(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    records = list(read_fasta(tmp_path / name, PROTEIN))
    assert records == EXPECTED
    assert [record.name for record in records] == ["sp|P1|é", "two"]


def test_folders_and_archives_are_read_without_their_hidden_files(tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "a.fa").write_text(CLEAN)
    (folder / "._a.fa").write_bytes(b"\0\xff")
    with tarfile.open(tmp_path / "set.TAR.gz", "w:gz") as archive:
        archive.add(folder, "set")
    for path in (folder, tmp_path / "set.TAR.gz", zipped := shutil.make_archive(str(folder), "zip", tmp_path, "set")):
        assert list(read_fasta(path, PROTEIN)) == EXPECTED
    os.truncate(zipped, 100)
    with pytest.raises(InputError, match="cut short"):
        list(read_fasta(zipped, PROTEIN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "is empty"),
        (b"ID P1", "not FASTA"),
        (b"ACGT" * 9 + b"\n>b\nACGT", "no header"),
        (b">a\n>b\nACGT", "'a' in .* has no sequence"),
        (b">a\nAC-GT", "position 3.*gaps"),
        (b">a\nACGT>b\nACGT", "'>' at position 5"),
        (b">a\nMKLE", "not a nucleotide"),
        (">a\nACGT".encode("utf-16"), "UTF-8"),
        (gzip.compress(b">a\nACGT" * 50, mtime=0)[:-9], "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.fa").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_fasta(tmp_path / "a.fa", DNA))


def test_gff_counts_from_one_and_escapes_names(tmp_path):
    write_gff(tmp_path / "a.gff3", [Feature("#é=|a", "helix", 0, 3, 0.5, "+", {"Note": "a;b c\t"})])
    assert (tmp_path / "a.gff3").read_text().splitlines() == [
        "##gff-version 3",
        "%23%C3%A9%3D|a\tpmaxf\thelix\t1\t3\t0.5\t+\t.\tNote=a%3Bb c%09",
    ]
