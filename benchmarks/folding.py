"""A contact potential from millions of threadings. `python -m benchmarks.folding [STRUCTURES]`."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import pmaxf
from benchmarks.harness import heading, row, shared_folder, use_one_core
from benchmarks.papers import command
from pmaxf.bio.folding import contact_counts, decoy_rows, native_ranks, write_threading_problem
from pmaxf.bio.structures import read_structures

TASKS = ("elastic", "maxf --method paper", "maxf")


def statistical_potential(structures):
    """The usual peer: minus the logarithm of each contact's share in native structures over its share in decoys."""
    native, decoy = 1.0, 1.0
    for one in structures:
        if len(rows := decoy_rows(one, structures)):
            native, decoy = native + contact_counts(one), decoy + contact_counts(one) + rows.mean(axis=0)
    return -np.log(native / decoy)


def ranked_first(energies, natives, structures):
    """Of the natives that have a decoy."""
    ranks = native_ranks(energies, [one for one in natives if len(decoy_rows(one, structures))], structures)
    return f"{np.count_nonzero(ranks == 1)} of {len(ranks)}"


def main(path, folder, ranks):
    structures, problem, result = read_structures(path), folder / "threading.h5", folder / "result.h5"
    # The domains of one target stay together.
    targets = sorted({one.name.split("-")[0] for one in structures})
    held = [one for one in structures if one.name.split("-")[0] in targets[::5]]
    training = [one for one in structures if one not in held]
    heading("Potential", "Rows", "Violated", "CPU seconds", "Natives first, training", "Natives first, held out")

    def show(name, energies, natives, *cells):
        others = ranked_first(energies, held, structures) if natives is training else ""
        row(name, *cells, ranked_first(energies, natives, natives), others)

    show("Statistical", statistical_potential(training), training, "", "", "")
    for natives, tasks in ((training, TASKS), (structures, TASKS[1:])):
        began = time.process_time()
        count = f"{write_threading_problem(problem, natives):,}"
        row(f"Writing {problem.stat().st_size / 1e6:.0f} MB", count, "", time.process_time() - began, "", "")
        for task in tasks:
            seconds, fields = command(*task.split(), problem, "-o", result, ranks=ranks)
            show(f"pmaxf {task}", pmaxf.read_result(result).x, natives, count, f"{fields['n_violated']:,}", seconds)


if __name__ == "__main__":
    use_one_core()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structures", nargs="?", help="a folder or archive of PDB files (default: the CASP domains)")
    parser.add_argument("--ranks", type=int, default=2)
    arguments = parser.parse_args()
    default = "data/structures/casp8_casp9_domains.tar.xz"
    with tempfile.TemporaryDirectory() as name:
        main(arguments.structures or shared_folder() / default, Path(name), arguments.ranks)
