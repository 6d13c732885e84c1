import gzip

import numpy as np
import pytest

from pmaxf import InputError, read_windows
from pmaxf.learn.tables.table import TableOptions
from tests.bio.splice.dna import labelled_windows

X, Y = labelled_windows(8)


def lines(form, head="", end="\n"):
    cells = [
        {"x": x, "y": y, "n": n, "left": x[:20], "right": x[22:]} for n, (x, y) in enumerate(zip(X, Y, strict=True))
    ]
    return (head + "".join(form.format(**one) + "\n" for one in cells)).replace("\n", end)


FORMS = {
    "plain.csv": lines("{y:.1f},{x}"),
    "flanks.csv": lines("{y:+d},{left},{right}"),
    "flanks by name.csv": lines("{right},{y},{left}", "exon,class,intron\n"),
    "Excel é.CSV": lines("{x};{y},0;;\n;;;", "\ufeffSites of May;;;\n\nSequence;Label;;\n", "\r\n"),
    "named.tsv": lines("site{n}\t{n}.5\t{x}\t{y}", "name\tGC\tdna\ttruth\n"),
    "rna.txt": lines("{y}   {x}").lower().replace("t", "u"),
    "quoted.csv.gz": lines('"{y}", "{x}"').replace('"-1"', '"0"'),
    "logical.csv": lines("{x},{y}").replace("-1", "FALSE").replace("1", "TRUE"),
    "plain.fa": lines("> chr_num=1, position={n}, label={y}\n{x}"),
    "wrapped.FASTA": lines(">s{n} [Label = {y:+.1f}]\n{left}\nag\n{right} \n", "\ufeffSites\n", "\r\n"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_windows(tmp_path, name):
    data = FORMS[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    windows = read_windows(tmp_path / name)
    assert [one.replace("U", "T") for one in windows.X] == X
    assert windows.y.tolist() == Y.tolist()
    assert list(read_windows(tmp_path / name, labelled=False).X) == list(windows.X)


def test_names_groups_and_selection(tmp_path):
    (table := tmp_path / "a.tsv").write_text(FORMS["named.tsv"])
    (fasta := tmp_path / "a.fa").write_text(lines(">s{n} chr={n};label={y}\n{x}"))
    assert read_windows(table, fasta).names[[1, 9]].tolist() == ["site1", "s1"]
    chosen = read_windows(fasta, where={"chr": [0, 2, 4], "label": 1}, options=TableOptions(group="chr"))
    assert (chosen.X.tolist(), chosen.groups.tolist()) == ([X[0], X[4]], ["0", "4"])
    with pytest.raises(InputError, match=r"No header .* has chr=9"):
        read_windows(fasta, where={"chr": 9})


def test_a_list_of_windows_needs_no_labels(tmp_path):
    (path := tmp_path / "list.txt").write_text(lines("{x}", "sequence\n"))
    assert read_windows(path, labelled=False).X.tolist() == X


def test_numbers_with_decimal_commas(tmp_path):
    (path := tmp_path / "gc.csv").write_text(lines("{y},0;0,{n}5;0,25"))
    windows = read_windows(path)
    np.testing.assert_allclose(windows.X, [[n / 10 + 0.05, 0.25] for n in range(8)])
    assert windows.y.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{y},{x}") + f"2,{X[0]}", "label at line 9 is '2'"),
        (lines("{y},{x}") + f",{X[0]}", "label at line 9 is ''"),
        (lines("{y},{x}") + f"0,{X[0]}", "0 at line 9 and -1 elsewhere"),
        (lines("{y},{x}") + "1,", "Line 9 has no sequence"),
        (lines("{y},{x}") + f"1,{X[0][:30]}", "30 bases at line 9"),
        (lines("{y},{x}") + f"1,{X[0][:-1]}-", "Line 9 has '-' at position 42"),
        (lines("{y},{left},{right}") + f"1,{X[0][:19]},{X[0][21:]}", "19 bases at line 9"),
        (f"#N/A!,{X[0]}\n" + lines("{y},{x}"), "Line 1 holds DNA"),
        (f",{X[0]}\n" + lines("{y},{x}"), "Line 1 holds DNA"),
        (lines("{y},{x},{x},{x}"), "3 columns hold DNA"),
        (lines("{y},{x},1"), "column 1 or column 3"),
        (lines("{x}"), "no labels"),
        (lines(">s{n}\n{x}"), "'s0' has no label"),
        (lines(">s{n} label={y}\n{x}") + ">last label=1\nACAG", "4 bases at record 'last'"),
        ("", "no rows"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, cause):
    (path := tmp_path / "sites.txt").write_text(text)
    with pytest.raises(InputError, match=f"sites.txt.*{cause}"):
        read_windows(path)


def test_files_of_different_kinds_are_not_joined(tmp_path):
    (tmp_path / "a.csv").write_text(lines("{y},{x}"))
    (tmp_path / "b.csv").write_text(lines("{y},0.{n},0.5"))
    with pytest.raises(InputError, match=r"2 columns of numbers but .* windows of 42 bases"):
        read_windows(tmp_path / "a.csv", tmp_path / "b.csv")
