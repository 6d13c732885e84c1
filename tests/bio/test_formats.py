import gzip
import textwrap

import numpy as np
import pytest

from pmaxf import InputError, Protein, read_proteins
from pmaxf.bio.protein import AMINO_ACIDS
from pmaxf.bio.states import COIL, MEMBRANE, SECONDARY
from tests.bio import proteins as made
from tests.bio.proteins import pssm

A, B = "MKVLADRWYFQNDKAVRWYE", "GAVDKRFWYQAADKWV"
LA, LB = "CCHHHHHHCCEEEECCCHHC", "CEEEECCCHHHHHHCC"
THREE = f">a first\n{A}\n{LA}\n>b\n{B}\n{LB}\n"
PLAIN = f">a first\n{A}\n>b\n{B}\n"
BY_RESIDUE = [(n, i + 1, s[i], t[i]) for n, s, t in (("a", A, LA), ("b", B, LB)) for i in range(len(s))]
TABLE = np.c_[np.arange(len(A) * 20).reshape(-1, 20) % 23 - 12, np.full((len(A), 20), 100), np.full((len(A), 2), 0.25)]
SS2 = "# PSIPRED VFORMAT\n\n" + "".join(f"{i:4} {x} C  0.500 0.375 0.125\n" for i, x in enumerate(A, 1))
JNET = "".join(
    f"{name}:{f'{cell},' * len(A)}\n"
    for name, cell in {
        "jnetpred": "-",
        "JNETHMM": "E",
        "JNETPROPE": 0.125,
        "JNETPROPH": 0.375,
        "JNETPROPC": 0.5,
    }.items()
)
OWN = "protein;residue;mine_C;mine_H;mine_E\n" + "".join(f"a;{x};0,5;0,375;0,125\n" for x in A)


def read(folder, files, **options):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_proteins(*(folder / name for name in files), **options)


def rows(lines, delimiter):
    return "".join(delimiter.join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize(
    "files",
    [
        {"a.3line": THREE},
        {"é a.TXT": ("My set\n\n" + THREE.replace("\n", " \r\n\r\n")).encode("utf-8-sig")},
        {"a.gz": gzip.compress(THREE.replace(A, A.lower() + "*").encode())},
        {"a.labels": f">a\n  {A}\n# {LA}\n\n>b\n  {B[:9]}\n# {LB[:9]}\n  {B[9:]}\n# {LB[9:]}\n"},
        {"wrapped": f">a\n{A[:12]}\n{A[12:]}\n{LA[:12]}\n{LA[12:]}\n>b\n{B}\n{LB}"},
        {"labels.fa": f">b\n{LB}\n>a SET=x\n{LA[:10]}\n{LA[10:]}\n", "sequences.fa": PLAIN},
        {"a.csv": f'Title\nid,sequence,dssp3\n"a",{A},{LA}\n,,\nb,{" ".join(B)},{" ".join(LB)}\n'},
        {"a.tsv": rows([("protein", "position", "residue", "label"), *BY_RESIDUE], "\t")},
        {"sorted.csv": rows([("Protein", "Pos", "AA", "Label"), *sorted(BY_RESIDUE, key=lambda r: (r[0], r[2]))], ";")},
        {
            "spaces.csv": rows(
                [("name", "aa", "label"), *((n + " \xa0"[i % 2] + "x", r, s) for n, i, r, s in BY_RESIDUE)], ","
            )
        },
        {"once": THREE, "twice": THREE},
    ],
)
def test_every_labelled_form_gives_the_same_proteins(tmp_path, files):
    assert [(one.name, one.sequence, one.labels) for one in read(tmp_path, files)] == [("a", A, LA), ("b", B, LB)]


@pytest.mark.parametrize(
    "text",
    [
        f">sp|P1|A\n{A}.\n>sp|P2|B\n{B}*\n",
        f"name,sequence\nsp|P1|A,{A}\nsp|P2|B,{B}\n",
        f"Entry\tEntry Name\tSequence\tTransmembrane\nsp|P1|A\tx\t{A}\t\nsp|P2|B\ty\t{B}\tTRANSMEM 2..9\n",
        f"\tname\tsequence\n0\tsp|P1|A\t{A}\n1\tsp|P2|B\t{B}\n",
    ],
    ids=["gffread", "bars in names", "UniProt", "pandas"],
)
def test_sequences_as_other_programs_save_them(tmp_path, text):
    found = read(tmp_path, {"a": text}, needs_labels=False)
    assert [(one.name, one.sequence) for one in found] == [("sp|P1|A", A), ("sp|P2|B", B)]


def test_alternating_lines_are_numbered(tmp_path):
    proteins = read(tmp_path, {"set.data": f"{A}\n{LA}\n\n{B}\n{LB}\n"})
    assert [(one.name, one.sequence, one.labels) for one in proteins] == [("set_1", A, LA), ("set_2", B, LB)]


@pytest.mark.parametrize("width", [10, 50, 60, 80])
def test_a_wrapped_sequence_is_never_taken_for_labels(tmp_path, width):
    random = np.random.default_rng(width)
    sequences = ["".join(random.choice(list(AMINO_ACIDS), length)) for length in range(1, 4 * width + 2)]
    sequences += [(A * 4)[:width] + tail for tail in ("HHHHHH", "GS" * (width // 2))]
    text = "".join(f">{at}\n{textwrap.fill(one, width)}\n" for at, one in enumerate(sequences))
    assert [(one.sequence, one.labels) for one in read(tmp_path, {"a.fa": text})] == [(one, None) for one in sequences]


@pytest.mark.parametrize("needs_labels", [True, False])
@pytest.mark.parametrize("width", [20, 60, 64, 80, 150])
@pytest.mark.parametrize("tail", ["GGGGS", "GGSGSHHHHHH", "PT", "E", "N", "SP", "EEEEHHHHHH", "X"])
def test_a_tail_of_label_letters_as_long_as_the_rest_is_sequence(tmp_path, width, tail, needs_labels):
    sequence = (A * 8)[:width] + (tail * width)[:width]
    for others in ("", PLAIN):
        files = {"a.fasta": f">tagged\n{textwrap.fill(sequence, width)}\n{others}"}
        assert read(tmp_path, files, needs_labels=needs_labels)[0].sequence == sequence


def test_without_a_need_for_labels_only_proof_makes_them_labels(tmp_path):
    for name, text in {"a.3line": f">a\n{A}\n{LA}", "two": THREE, "sides": f">a\n{A}\n{'o' * 20}"}.items():
        assert read(tmp_path, {name: text}, needs_labels=False)[0].sequence == A
    with pytest.raises(InputError, match="could be labels or sequence"):
        read(tmp_path, {"a.fa": f">a\n{A}\n{LA}"}, needs_labels=False)


@pytest.mark.parametrize("strip", [str, str.rstrip])
def test_blanks_among_dssp_s_letters_are_coil(tmp_path, strip):
    labels = "  HHHHHH" + " " * 8 + " EE "

    def wrapped(text):
        return "".join(strip(text[at : at + 8]) + "\n" for at in range(0, 20, 8))

    rcsb = f">1ABC:A:sequence\n{wrapped(A)}>1ABC:A:secstr\n{wrapped(labels)}>1ABC:A:disorder\n{wrapped('X' + '-' * 19)}"
    (three_line,), (protein,) = read(tmp_path, {"a": f">a\n{A}\n{strip(labels)}\n"}), read(tmp_path, {"ss.txt": rcsb})
    assert protein.labels == three_line.labels == labels.replace(" ", "-")
    assert (protein.name, protein.sequence, protein.resolved.tolist()) == ("1ABC:A", A, [False] + [True] * 19)
    with pytest.raises(InputError, match="not wrapped like its sequence"):
        read(tmp_path, {"ss.txt": rcsb.replace(f"\n{strip(' ' * 8)}\n", "\n")})


@pytest.mark.parametrize("sequence", ["GSHHHHHH", "MKLLPTSE", "E" * 40, "GPP" * 40, "HEC"])
def test_a_lone_sequence_of_label_letters_is_a_sequence(tmp_path, sequence):
    assert read(tmp_path, {"a.fa": f">a\n{textwrap.fill(sequence, 60)}"})[0].sequence == sequence


def test_headers_that_share_a_first_word_keep_their_whole_text(tmp_path):
    proteins = read(tmp_path, {"a.fa": f">my one\n{A}\n>my two\n{B}\n>\n{A}"})
    assert [one.name for one in proteins] == ["my one", "my two", "a_3"]


def test_a_first_word_is_shared_across_files_or_by_copies_of_a_sequence(tmp_path):
    for files in ({"a": f">my one\n{A}\n", "b": f">my two\n{B}\n"}, {"a": f">my one\n{A}\n>my two\n{A}\n"}):
        assert [one.name for one in read(tmp_path, files)] == ["my one", "my two"]


def test_a_line_too_long_to_have_been_wrapped_has_its_labels_below_it(tmp_path):
    assert read(tmp_path, {"a.fa": f">a\n{A * 7}\n{LA * 7}"}, needs_labels=False)[0].sequence == A * 7
    with pytest.raises(InputError, match="140 residues but 60 labels"):
        read(tmp_path, {"a.fa": f">a\n{A * 7}\n{LA * 3}"})


def test_one_record_that_looks_labelled_among_plain_ones_is_sequence(tmp_path):
    assert read(tmp_path, {"a.fa": f">c\n{A}\n{LA}\n{PLAIN}"})[0].sequence == A + LA


def test_a_file_named_as_labelled_may_have_labels_of_no_known_task(tmp_path):
    assert read(tmp_path, {"a.3line": f">a\n{A}\n{'DDDDRRRRFF' * 2}"}, needs_labels=False)[0].sequence == A


def test_labels_in_eight_states_and_in_three_are_one_protein_s(tmp_path):
    header = "#\tAA\tStruct\n"
    files = {"T1.8class.ssa": header + "1\tM\tG\n2\tK\tT\n", "T1.ssa": header + "1\tM\tH\n2\tK\tC\n"}
    assert [(one.name, one.labels) for one in read(tmp_path, files)] == [("T1", "GT")]


def test_an_old_profile_may_have_an_infinite_weight(tmp_path):
    text = pssm(A, TABLE).replace("0.25\n", " inf\n")
    assert "inf" in text and np.isfinite(read(tmp_path, {"a.pssm": text})[0].profile).all()


def test_a_bound_peptide_is_not_placed_on_a_long_protein_that_happens_to_hold_it(tmp_path):
    files = {"all.fa": PLAIN, "peptide.dssp": made.dssp({"A": [("KVLA", "HHHH")]})}
    assert [one.labels for one in read(tmp_path, files)] == [None, None, "HHHH"]


def test_masks_hide_labels_and_headers_select(tmp_path):
    files = {
        "a": PLAIN,
        "labels": f">a SET=train\n{LA}\n>b SET=test\n{LB}",
        "mask": f">a\n{'1' * 20}\n>b\n00{'1' * 14}",
    }
    (protein,) = read(tmp_path, files, select="SET=test")
    assert SECONDARY.truth(protein)[:6].tolist() == [-1, -1, 1, 1, 1, 2]
    (protein,) = read(tmp_path, {"cb.csv": "input, dssp3, disorder, cb513_mask\nM K V,H H H,0.0 1.0 1.0,1.0 1.0 0.0"})
    assert protein.resolved.tolist() == [False, True, False]


def test_the_label_alphabets():
    def truth(states, labels):
        return states.truth(Protein("a", "A" * len(labels), labels)).tolist()

    assert truth(MEMBRANE, "MHhBb" + "ioIOPS12" + "U") == [1] * 5 + [0] * 8 + [-1]
    assert truth(SECONDARY, "HGIEBCTS-") == [0, 0, 0, 1, 1, 2, 2, 2, 2]
    assert truth(COIL, "HGEC-T") == [0, 0, 0, 1, 1, 1]
    with pytest.raises(InputError, match="'a' has the label 'E' at residue 2"):
        truth(MEMBRANE, "HEC")


def test_a_profile_finds_its_protein_by_name_or_by_sequence(tmp_path):
    backwards = np.c_[TABLE[:, 19::-1], TABLE[:, 20:]]
    for files in (
        {"a.pssm": pssm(A, TABLE)},
        {"query.PSSM": pssm(A, TABLE).replace("\n", "\r\n")},
        {"a.pssm": pssm("X" + A[1:], backwards, AMINO_ACIDS[::-1])},
    ):
        first, second = read(tmp_path, {**files, "all.fa": PLAIN})
        assert (first.sequence, second.profile) == (A, None)
        np.testing.assert_array_equal(first.profile, TABLE)
    assert read(tmp_path, {"lone.pssm": pssm(A, TABLE[:, :20])})[0].sequence == A


def test_predictors_outputs_come_in_the_order_helix_strand_coil(tmp_path):
    found = read(tmp_path, {"all.fa": PLAIN, "a.ss2": SS2, "a.jnet": JNET, "own.csv": OWN})[0].predictions
    usual = [[0.375, 0.125, 0.5]] * len(A)
    expected = {"PSIPRED": usual, "JNet": usual, "mine": usual, "JNETHMM": [[0, 1, 0]] * len(A)}
    expected["JNETPRED"] = [[0, 0, 1]] * len(A)
    assert {name: table.tolist() for name, table in found.items()} == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": THREE.replace(LB, LB + "C")}, "'b' has 16 residues but 17 labels"),
        ({"a": THREE.replace(LB, LB[:3])}, "'b' has 16 residues but 3 labels"),
        ({"a": f"{A}\n{LA}\n{B}\n{LB}C\n"}, "'a_2' has 16 residues but 17 labels"),
        ({"a": f"{A}\n{LA}\n{B}\n"}, "Sequence 2 .* not followed"),
        ({"a": f"{A}\n{B}\n"}, "no header"),
        ({"a": f"{PLAIN}>ENSP1\nSequence unavailable\n"}, "'ENSP1' in .* has no sequence"),
        ({"a": f">orf\n{A}*{B}\n"}, "position 21.*stop codon"),
        ({"a": ">gene\n" + "ATGGCC" * 9}, "'gene' is DNA"),
        ({"a": f">a\n{A}\n>a\n{B}"}, "'a' appears twice.*sequence"),
        ({"a": PLAIN, "b": f">a\n{LA}\n>c\n{LB}"}, "'c' in .* has no sequence"),
        ({"a": f">a\n{LA * 2}"}, "has no sequence; add a FASTA"),
        ({"a": PLAIN, "b.pssm": pssm(A, TABLE)}, "'b' appears twice"),
        ({"a": pssm(A, TABLE).replace("\n    3 V", "\n    4 V")}, "residue 3 .* missing"),
        ({"a": pssm(A, TABLE)[:700]}, "Residue 4 .* missing or damaged number"),
        ({"a": pssm(A, TABLE) * 2}, "2 profiles"),
        ({"a": OWN.replace("mine_E", "mine")}, "no column mine_E"),
        ({"a": OWN.replace("0,5", "-1", 1)}, "negative or all zero at residue 1"),
        (
            {"a": OWN.replace("K;0,5", "K;n/a", 1)},
            "lacks a number at residue 2, where it has 'n/a'",
        ),
        ({"a": OWN.replace("\na;", "\nA;", 1)}, "Only one row of .* names 'A'"),
        ({"a": OWN.replace(";", ",")}, "8 fields, not 5"),
        ({"a": "name,residue\na,ALA"}, "one letter"),
        ({"a": "name,residue,pos\na,A,1\na,C,1"}, "position twice"),
        ({"a": "name,residue,pos\na,A,1\na,C,3"}, "no row after position 1"),
    ],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files)


def test_mismatched_labels_are_skipped_only_on_request(tmp_path):
    skipped = []
    assert [one.name for one in read(tmp_path, {"a": THREE.replace(LB, LB + "C")}, skipped=skipped)] == ["a"]
    assert skipped == ["b"]


SAMPLES = {
    "three": THREE,
    "marked": f">a\n {A}\n# {LA}\n",
    "alternating": f"{A}\n{LA}\n{B}\n{LB}\n",
    "pssm": pssm(A[:3], TABLE[:3]),
    "ss2": SS2,
    "horiz": made.horiz(A, LA, "7"),
    "netsurfp": made.netsurfp(">a", A[:2], np.eye(3)[:2], ", "),
    "confidences": ">a\nMK\nCC\n0.9 0.8\n0.1 0.1\n0.0 0.1\n",
    "dssp": made.dssp({"A": [("MK", "H "), ("V", "E")]}),
    "mmcif": made.dssp_mmcif({"A": [("MK", "H "), ("V", "E")]}),
    "rcsb": ">1A:A:sequence\nMKV\nLA\n>1A:A:secstr\n HH\nE \n>1A:A:disorder\nX--\n--\n",
    "jnet": JNET,
    "own": OWN,
    "wide": "input,dssp3,disorder\nM K V,H H C,0 1 1\n",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    random, refused = np.random.default_rng(len(name)), 0
    pieces = [*'>#;,\t\n "*-.01HCxé\0:', "", "nan", "1e99", "\n>", "\n\n", "²"]
    for _ in range(200):
        text = SAMPLES[name]
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(text) + 1)
            text = text[:at] + pieces[random.integers(len(pieces))] + text[at + random.choice([0, 1, 9, 9999]) :]
        try:
            if name in ("horiz", "netsurfp", "confidences"):
                (tmp_path / "a.txt").write_text(text, encoding="utf-8")
                sequence = A if name == "horiz" else A[:2]
                read(tmp_path, {"b.fa": f">b\n{sequence}"}, predictors={"p": tmp_path / "a.txt"})
            else:
                read(tmp_path, {"a.txt": text} | ({"all.fa": PLAIN} if name == "jnet" else {}))
        except InputError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize(
    ("files", "states", "proteins", "known"),
    [
        ("membrane/set160.labels", MEMBRANE, 160, 63_114),
        ("membrane/tmbed_beta.fasta", MEMBRANE, 65, None),
        ("membrane/DeepTMHMM.3line.gz", MEMBRANE, 3_576, 1_844_027),
        ("secondary_structure/jpred4/blind*", SECONDARY, 149, 22_734),
        ("secondary_structure/netsurfp/*", COIL, 11_156, 2_319_963 + 262_853 + 75_402),
        ("secondary_structure/control/CASP12*", SECONDARY, 40, 10_526),
        ("secondary_structure/control/CB513*", SECONDARY, 511, None),
    ],
)
def test_the_public_sets(shared, files, states, proteins, known):
    found = read_proteins(*(shared / "data").glob(files))
    count = sum(np.count_nonzero(states.truth(one) >= 0) for one in found)
    assert len(found) == proteins
    assert known in (None, count)
