import numpy as np
import pytest

import pmaxf
from pmaxf.bio.folding import PAIRS, native_ranks, write_threading_problem
from pmaxf.bio.protein import AMINO_ACIDS
from pmaxf.bio.structures import Structure, read_structures


def invent(seed, length):
    random = np.random.default_rng(seed)
    contacts = np.unique(np.sort(random.integers(length, size=(2 * length, 2))), axis=0)
    return Structure(str(seed), "".join(random.choice(list(AMINO_ACIDS), length)), contacts)


def counted(sequence, contacts, shift):
    counts = np.zeros(len(PAIRS))
    for pair in contacts - shift:
        if pair.min() >= 0 and pair.max() < len(sequence):
            counts[PAIRS.index("".join(sorted((sequence[at] for at in pair), key=AMINO_ACIDS.index)))] += 1
    return counts


def test_the_rows_are_every_threading_and_a_solution_ranks_natives_first(tmp_path):
    structures = [invent(seed, length) for seed, length in enumerate((20, 35, 20, 28))]
    expected = [
        counted(one.sequence, other.contacts, shift) - counted(one.sequence, one.contacts, 0)
        for one in structures
        for other in structures
        for shift in range(len(other) - len(one) + 1)
        if other is not one
    ]
    assert write_threading_problem(tmp_path / "a.h5", structures) == len(expected) == 60
    problem = pmaxf.read(tmp_path / "a.h5")
    np.testing.assert_array_equal(problem.A, expected)
    energies = pmaxf.elastic(problem).x
    assert native_ranks(energies, structures, structures).tolist() == [1] * 4
    assert native_ranks(0 * energies, structures, structures).tolist() == [27, 1, 27, 9]


def test_large_counts_do_not_wrap_around(tmp_path):
    crowded = Structure("crowded", "A" * 30, np.transpose(np.triu_indices(30, 4)))
    write_threading_problem(tmp_path / "a.h5", [crowded], [Structure("open", "G" * 30, np.empty((0, 2), int))])
    assert pmaxf.read(tmp_path / "a.h5").A.min() == -351


def test_side_chains_touch_within_one_chain(tmp_path):
    atoms = [("A", 1, "ALA", "CA", -9), ("A", 1, "ALA", "CB", 0), ("A", 2, "GLY", "CA", 1), ("A", 3, "MSE", "CA", 30)]
    atoms += [("A", 4, "GLY", "CA", 60), ("A", 5, "GLY", "CA", 6.3), ("A", 6, "GLY", "CA", 7.5)]
    atoms += [("A", 7, " CA", "CA", 0), ("B", 1, "GLY", "CA", 0)]
    lines = (
        f"ATOM  {at:5}  {atom:<3} {name} {chain}{number:4}    {x:8.3f}{0:8.3f}{0:8.3f}  1.00  0.00           C\r\n"
        for at, (chain, number, name, atom, x) in enumerate(atoms)
    )
    (tmp_path / "x.PDB").write_text("".join(lines))
    found = [(one.name, one.sequence, one.contacts.tolist()) for one in read_structures(tmp_path / "x.PDB")]
    assert found == [("x:A", "AGMGGG", [[0, 4]]), ("x:B", "G", [])]
    (tmp_path / "x.PDB").write_text(">a\nMKV\n")
    with pytest.raises(pmaxf.InputError, match="no amino acids"):
        read_structures(tmp_path / "x.PDB")
