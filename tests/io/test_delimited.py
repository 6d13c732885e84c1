"""Each guess about a table's layout, with a table that would be misread or refused without it."""

import pytest

from pmaxf import InputError
from pmaxf.io.text.cells import cell_numbers, read_frame, read_head
from pmaxf.parallel.team import Team

FRACTIONS = "".join(f"{at}.5,{at}.25,{at}.75\n" for at in range(24))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        """The names, and the columns as numbers."""
        (path := tmp_path / "table.csv").write_text(text, encoding="utf-8")
        frame, layout = read_frame(path, read_head(path), Team(), **options)
        columns = [at for at in frame if at not in layout.row_names]
        return layout.names, [cell_numbers(frame[at], layout.title(at), layout.decimal, "").tolist() for at in columns]

    return read


@pytest.mark.parametrize(
    ("text", "names", "columns"),
    [
        pytest.param("x\ty\nr1\t1\t2\nr2\t3\t4\n", ["", "x", "y"], [[1, 3], [2, 4]], id="R's row names"),
        pytest.param("e\u0301,y\n1,2\n", ["é", "y"], [[1], [2]], id="decomposed accent"),
        pytest.param("x,,y\n1,,2\n3,,4\n", ["x", "y"], [[1, 3], [2, 4]], id="empty column"),
        pytest.param("x, y\nTrue , 2\nFalse , 4\n", ["x", "y"], [[1, 0], [2, 4]], id="padded truth values"),
    ],
)
def test_tables_as_programs_save_them(read, text, names, columns):
    assert read(text) == (names, columns)


def test_a_header_of_numbers_is_told_by_a_known_heading_or_by_the_fractions_below(read):
    assert read("400,410,label\n" + FRACTIONS, headings={"label"})[0] == ["400", "410", "label"]
    assert read("0,1,2\n" + FRACTIONS)[0] == ["0", "1", "2"]


def test_semicolons_mean_decimal_commas_also_below_the_first_lines(read):
    whole_numbers = "x;y\n" + "1;2\n" * 500
    assert read(whole_numbers + "1,5;2\n")[1][0][-1] == 1.5
    with pytest.raises(InputError, match=r"'1\.500' at line 502"):
        read(whole_numbers + "1.500;2\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("400,410,yield\n" + FRACTIONS, "could be a header", id="one word among numbers"),
        pytest.param("0,1\n0.5,1.5\n2.5,3.5\n", "could be a header", id="two numbered columns"),
        pytest.param("7.5\n" + FRACTIONS, "missing at line 1", id="an incomplete first row is no title"),
        pytest.param("x,y\n1\x002,3\n", "Line 2 holds a null", id="null character"),
    ],
)
def test_what_would_be_misread_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
