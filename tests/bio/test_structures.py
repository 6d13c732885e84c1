import pytest

from pmaxf.bio.structures import read_structures


def pdb(residues):
    """Each residue is its record type, its name, its chain, its x and any further atom."""
    lines = []
    for number, (record, name, chain, x, *others) in enumerate(residues, 1):
        for atom in ("CA", *others):
            place = f"{x:8.3f}{0:8.3f}{0:8.3f}  1.00  0.00           {atom[0]}"
            lines.append(f"{record:6}{len(lines) + 1:5}  {atom:3} {name} {chain}{number:4}    {place}\n")
    return "".join(lines)


CHAIN = [("ATOM", "ALA", "A", 3.8 * at) for at in range(1, 5)]


@pytest.mark.parametrize(
    ("residues", "sequence"),
    [
        ([*CHAIN, ("HETATM", "SAH", "A", 4.0), ("HETATM", "GLU", "A", 5.0)], "AAAA"),
        ([*CHAIN, ("HETATM", "GLY", "A", 40.0), ("HETATM", "GLY", "A", 43.8)], "AAAA"),
        ([*CHAIN, ("ATOM", "GLU", "A", 40.0, "OXT")], "AAAA"),
        ([*CHAIN, ("HETATM", "GLU", "L", 40.0)], "AAAA"),
        ([("HETATM", "MSE", "A", 0.0), *CHAIN, ("HETATM", "MSE", "A", 19.0), ("HETATM", "TRP", "A", 9.0)], "MAAAAM"),
        ([*CHAIN, ("HETATM", "MSE", "A", 40.0), ("ATOM", "GLY", "A", 60.0)], "AAAAMG"),
    ],
)
def test_ligands_stay_out_of_a_chain_and_modified_residues_stay_in(tmp_path, residues, sequence):
    (tmp_path / "a.pdb").write_text(pdb(residues))
    assert [one.sequence for one in read_structures(tmp_path / "a.pdb")] == [sequence]


@pytest.mark.parametrize("between", ["TER\n", ""])
@pytest.mark.parametrize(("chain", "names"), [(" ", ["a:1", "a:2"]), ("A", ["a:A1", "a:A2"])])
@pytest.mark.parametrize(("second", "letter"), [("GLY", "G"), ("ALA", "A")])
def test_chains_that_share_a_name_and_their_numbers_are_all_read(tmp_path, between, chain, names, second, letter):
    one = pdb([("ATOM", "ALA", chain, 3.8 * at) for at in range(4)])
    other = pdb([("ATOM", second, chain, 50 + 3.8 * at) for at in range(6)])
    (tmp_path / "a.pdb").write_text(f"MODEL        1\n{one}{between}{other}ENDMDL\nMODEL        2\n{one}ENDMDL\n")
    found = read_structures(tmp_path / "a.pdb")
    assert [(one.name, one.sequence) for one in found] == list(zip(names, ["AAAA", letter * 6], strict=True))


def test_a_no_break_space_costs_no_residue(tmp_path):
    (tmp_path / "a.pdb").write_text(pdb(CHAIN).replace(" ", "\xa0", 1), encoding="utf-8")
    assert [one.sequence for one in read_structures(tmp_path / "a.pdb")] == ["AAAA"]


def test_a_gap_or_a_second_conformation_does_not_end_a_chain(tmp_path):
    lines = pdb(CHAIN).splitlines(keepends=True)
    conformations = [line[:16] + mark + line[17:] for mark in "AB" for line in lines[2:]]
    (tmp_path / "a.pdb").write_text("".join([*lines[:2], "TER\n", *conformations]))
    assert [one.sequence for one in read_structures(tmp_path / "a.pdb")] == ["AAAA"]
