import gzip
import random

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from pmaxf import InputError
from pmaxf.learn.tables.read import read_table
from pmaxf.learn.tables.table import TableOptions

X = np.round(np.random.default_rng(0).normal(size=(30, 3)) * [1, 10, 100], 2)
CODES = np.arange(30) % 3
LABELS = np.array(["ash", "red élm", "oak"])[CODES]
ROWS = [[*map(str, point), str(label)] for point, label in zip(X.tolist(), LABELS, strict=True)]
CLEAN = "".join(",".join(row) + "\n" for row in [["a", "b", "c", "tree"], *ROWS])
HEADER, BODY = CLEAN.split("\n", 1)
SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "bars and decimal commas": CLEAN.replace(",", " | ").replace(".", ","),
    "spaces after commas": CLEAN.replace(",", ", "),
    "title": "Trees of the north, 2024\n\n" + CLEAN,
    "padded title": "Trees,,,\n,,,\n" + CLEAN + ",,,\n,,,\n",
    "blank rows": CLEAN.replace("oak\n", "oak\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "minus sign": CLEAN.replace("-", "−"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "pandas index": f",{HEADER}\n" + "".join(f"{at},{line}\n" for at, line in enumerate(BODY.splitlines())),
    "numbered rows": "".join(f"{at},{line}\n" for at, line in enumerate(BODY.splitlines(), 1)),
    "reset index": f"index,Unnamed: 0,{HEADER}\n"
    + "".join(f"{7 * at % 31},{at},{','.join(row)}\n" for at, row in enumerate(ROWS)),
    "pandas header": "0,1,2,3\n" + BODY,
    "label first": "".join(",".join([row[3], *row[:3]]) + "\n" for row in ROWS),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, *arguments, name="déjà vu.CSV", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, *arguments, **options)

    return read_text


def with_cell(line, column, text):
    rows = [row.split(",") for row in CLEAN.splitlines()]
    rows[line - 1][column - 1] = text
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(read, form):
    table = read(SAME[form])
    assert table.X.tolist() == X.tolist() and table.labels.tolist() == LABELS.tolist()


def test_compressed_text_and_numpy_savetxt(read, tmp_path):
    assert read(gzip.compress(CLEAN.encode()), name="t.csv.GZ").X.tolist() == X.tolist()
    np.savetxt(tmp_path / "t.txt", np.column_stack([X, CODES]), header="a b c label")
    table = read_table(tmp_path / "t.txt")
    np.testing.assert_allclose(table.X, X, rtol=1e-14)
    assert table.columns.names == ("a", "b", "c") and table.labels.tolist() == CODES.astype(str).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(9, 2, ""), r"missing at line 9, column 2 \('b'\)"),
        (with_cell(9, 2, "?"), "missing at line 9, column 2"),
        (with_cell(9, 3, "#DIV/0!"), "'#DIV/0!' at line 9, column 3"),
        (with_cell(9, 3, '"1,234.5"'), "'1,234.5' at line 9"),
        (with_cell(9, 4, "NA"), "label is missing at line 9"),
        (with_cell(10, 4, "OAK"), "'OAK' at line 10 looks like 'oak'"),
        (with_cell(9, 4, "oak,1"), "Line 9 has more"),
        (with_cell(2, 4, "oak,1,2"), "Line 2 has more"),
        (with_cell(9, 4, '"oak'), "line 9 is never closed"),
        (with_cell(1, 2, "a"), "Two columns are named 'a'"),
        (CLEAN + "Total,1,2,oak\n", "Line 32 .* summary"),
        ("a;label\n1,234;x\n5,678;y\n", "decimals or thousands"),
        ("a;label\n1.234;x\n987;y\n", "decimals or thousands"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("", "no rows"),
        (CLEAN.replace("red ", "red\xa0", 4), "looks like 'red élm'"),
        ("400,410,420,tree\n" + BODY, "header or a row"),
        ("0,1,2\n" + "30,1,0\n41,0,1\n" * 9, "header or a row"),
        ("0,0.5,1\n1,0.7,0\n2,0.1,1\n" * 9, "could be column 1 or column 3"),
        ("site_id,a,label\n" + "3,0.5,x\n4,0.7,y\n" * 9, "'site_id'.* looks like an identifier"),
        ("a\tb\tkind\n0,5\t2 035\tx\n1,5\t3 100\ty\n", "'2 035' at line 2"),
        ("1 1:0.5 2:1\n-1 2:1 1:3\n1 1:2\n", "Line 2 is not LIBSVM"),
        ("1 1:0.5\n\n-1 1:nan\n", "Feature 1 at line 3 is not finite"),
        ("1,2 1:0.5\n", "several labels"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_later_files_are_matched_to_the_training_columns(read):
    columns = read(CLEAN).columns
    shuffled = "".join(
        ",".join([row[2], "x", row[3], row[0], row[1]]) + "\n" for row in [["A", "b", "c", "tree"], *ROWS]
    )
    assert read(shuffled, expected=columns).X.tolist() == X.tolist()
    assert read("1,2,3\n", expected=columns, labelled=False).X.tolist() == [[1, 2, 3]]
    for text, message in [(with_cell(1, 2, "d"), "column 'b' is missing"), ("1,2\n", "takes 3 features")]:
        with pytest.raises(InputError, match=message):
            read(text, expected=columns, labelled=False)
    with pytest.raises(InputError, match="'yew' at line 5 was not in training"):
        read(with_cell(5, 4, "yew"), expected=columns, classes=np.unique(LABELS))


def test_options_give_columns_their_roles(read):
    table = read("p,w,f,note,k\nA,2,0.5,hi,1\nB,0,1.5,ho,2\n", TableOptions("last", "p", "2", ("note",)))
    found = [part.tolist() for part in (table.X, table.labels, table.groups, table.weight)]
    assert found == [[[0.5], [1.5]], ["1", "2"], ["A", "B"], [2, 0]]


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm(read, tmp_path, zero_based):
    sparse = X * (X > 0)
    dump_svmlight_file(sparse, CODES, str(tmp_path / "t"), zero_based=zero_based, query_id=CODES + 5, comment="made")
    table = read("\ufeff" + (tmp_path / "t").read_text().replace("\n", "\r\n"))
    np.testing.assert_allclose(table.X.toarray(), sparse)
    assert (table.labels.astype(int) + 5).tolist() == table.groups.astype(int).tolist() == (CODES + 5).tolist()
    assert read("+1 1:7\n", expected=table.columns).X.toarray().tolist() == [[0, 7, 0] if zero_based else [7, 0, 0]]


def test_numeric_targets(read, tmp_path):
    options = TableOptions(numeric_labels=True)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(X=[[1], [2]], y=[0.5, -3])
    texts = "x;y\n1;0,5\n2;-3\n", "0.5 1:1\n-3 1:2\n", (tmp_path / "t.h5").read_bytes()
    assert [read(text, options).labels.tolist() for text in texts] == [[0.5, -3]] * 3
    for text, cause in [("x,y\n1,2\n3,?\n", "line 3"), ("1 1:1\nno 1:2\n", "line 2"), ("a,b\n0.5,1\n", "--label")]:
        with pytest.raises(InputError, match=cause):
            read(text, options)
    assert read("x,y\n1,\n", options, read(texts[0], options).columns, labelled=False).X.tolist() == [[1]]


def test_a_zero_based_file_after_training_that_never_saw_feature_zero(read):
    later = {"expected": read("0 1:1 2:2\n1 2:3\n").columns, "classes": np.array(["0", "1"])}
    assert read("1 0:5 1:6 2:7\n", **later).X.toarray().tolist() == [[6, 7]]
    with pytest.raises(InputError, match="add 0:0"):  # this one may be shifted by one
        read("1 0:5 1:6\n", **later)
    assert read("0 0:0 1:1 2:2\n1 2:3\n").columns.first_index == 0


@pytest.mark.parametrize("form", ["plain", "matlab", "csr", "scores", "julia scores"])
def test_hdf5(tmp_path, form):
    scores, matrix = np.stack([X, -X], axis=1), sp.csr_array(X)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["y"] = CODES[None].astype(float) if form == "matlab" else CODES.astype("S")
        if form == "csr":
            group = file.create_group("X")
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
            group.attrs.update(shape=matrix.shape, encoding="csr")
        else:
            file["X"] = {"plain": X, "matlab": X.T, "scores": scores, "julia scores": scores.T}[form]
    table = read_table(tmp_path / "t.h5")
    expected = scores if "scores" in form else X
    assert sp.csr_array(table.X).toarray().reshape(-1, *table.columns.shape).tolist() == expected.tolist()
    assert table.labels.tolist() == CODES.astype(str).tolist()


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"X": np.where(X[4, 1] == X, np.nan, X), "y": CODES}, "NaN at row 4, column 1"),
        ({"X": X, "y": CODES[1:]}, "29"),
        ({"X": X}, "no labels"),
        ({"data": X, "y": CODES}, "no dataset X"),
        ({"X": X, "y": CODES, "wieght": CODES}, "'wieght' would be ignored"),
    ],
)
def test_hdf5_faults_are_named(tmp_path, datasets, message):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(datasets)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.h5")


LIBSVM = "".join(f"{code} 1:{a} 3:{c}\n" for code, (a, _, c) in zip(CODES, X, strict=True))
PIECES = [
    *',;\t |"\n\r#:.-e0\0\xa0\ufeff\x0c\u2028²',
    "",
    "nan",
    "1e999",
    "qid:",
    "9" * 30,
    "true",
    "\n\n",
    ",,,",
    "label",
]


def mangled(seed):
    chance = random.Random(seed)
    text = chance.choice([*SAME.values(), *[LIBSVM] * 5])[: chance.choice([12, 60, 200, None])]
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, chance.choice([min(30, len(text)), len(text)]))
        text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 0, 1, 5]) :]
    return text


@pytest.mark.filterwarnings("error")
def test_mangled_text_is_read_whole_or_refused(read):
    columns, refused = read(CLEAN).columns, 0
    for seed in range(300):
        try:
            table = read(mangled(seed), expected=None if seed % 3 else columns)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(table.X.sum()) and table.X.shape == (len(table.labels), table.columns.width)
    assert 50 < refused < 290


@pytest.mark.parametrize("signs", ["+-+", "HE-"])
def test_a_dash_can_be_a_class(read, signs):
    text = "a,b,label\n" + "".join(f"{a},{b},{signs[code]}\n" for (a, b, _), code in zip(X, CODES, strict=True))
    assert "".join(read(text).labels) == "".join(read(text, classes=np.array([*signs])).labels) == 10 * signs
    with pytest.raises(InputError, match="missing at line 9"):
        read(with_cell(9, 4, "-"))


@pytest.mark.parametrize(
    ("name", "form"),
    [("ID", "{:04}"), ("id", "1.{}0"), ("patient_id", "9{}"), ("name", "n{}"), ("id", "sp|P{}|A_B"), ("id", "gi|{}|x")],
)
def test_ids_are_no_features_and_stay_as_written(read, name, form):
    ids = [form.format(7 * at) for at in range(30)]
    table = read(f"{name},{HEADER}\n" + "".join(f"{one},{','.join(row)}\n" for one, row in zip(ids, ROWS, strict=True)))
    assert table.ids.tolist() == ids and table.X.tolist() == X.tolist()


@pytest.mark.parametrize("line", ["{a},{word},{b},{code}", "{word},{a},{b},{code}"])
def test_a_column_of_text_does_not_pass_for_the_labels_beside_likelier_ones(read, line):
    rows = [line.format(a=a, b=b, word="mf"[at % 2], code=CODES[at]) for at, (a, b, _) in enumerate(X)]
    with pytest.raises(InputError, match=r"labels could be column [12] or column 4"):
        read("\n".join(rows))


def test_later_files_keep_the_training_groups(read):
    text = "a,site,label\n0.5,north,x\n1.5,south,y\n"
    assert read(text, expected=read(text, TableOptions(group="site")).columns).groups.tolist() == ["north", "south"]


def test_numbered_headings_above_whole_numbers_are_a_header_if_the_labels_have_a_name(read):
    table = read("Letter,1,2,3\n" + "".join(f"{'ABCDEFG'[at % 7]},{at % 5},{at % 4},7\n" for at in range(28)))
    assert table.X.shape == (28, 3) and set(table.labels) == set("ABCDEFG")


def test_a_count_that_comes_first_is_no_class(read):
    counts = np.r_[np.arange(28) % 5, 7, 9]
    table = read("".join(f"{a},{x},{b}\n" for a, x, b in zip(counts, X[:, 0], CODES, strict=True)))
    assert table.labels.astype(int).tolist() == CODES.tolist()


def test_a_column_called_y_beside_one_called_x_is_a_coordinate(read):
    table = read("x,y,kind\n" + "".join(f"{a},{at % 2},{CODES[at]}\n" for at, a in enumerate(X[:, 0])))
    assert table.columns.names == ("x", "y") and table.labels.astype(int).tolist() == CODES.tolist()
