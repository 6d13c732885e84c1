"""Rebuild the paper's three tables and Figure 1, and the lecture's table. `python -m benchmarks.papers [DATA]`."""

import argparse
import dataclasses
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold

import pmaxf
from benchmarks import splice
from benchmarks.harness import heading, row, shared_folder, use_one_core
from benchmarks.protein_baselines import compare
from pmaxf.bio.chains import Chains, digests
from pmaxf.bio.pretrained import PRETRAINED
from pmaxf.bio.states import SECONDARY
from pmaxf.learn.evaluation.bootstrap import Bootstrap
from pmaxf.report.page import write_report

# The paper's training and control accuracies, on its own sets. Its trees are SSV and C4.5, and its RBF network is FSM.
TABLE_1 = {
    "Majority": "72.1 / 67.0",
    "kNN, k = 10": "86.8 / 71.8",
    "Decision tree": "85.4 / 70.5",
    "RBF network": "85.1 / 71.1",
    "Linear SVM": "86.7 / 74.0",
    "LDA": "83.8 / 74.0",
    "MaxF as published, 12 coefficients": "86.1 / 72.8",
    "MaxF as published, 24 coefficients": "86.7 / 73.1",
}
TABLE_2 = {
    "Majority": "68.3 / 67.5",
    "kNN, k = 10": "71.8 / 69.5",
    "Decision tree": "95.3 / 64.3",
    "LDA": "73.5 / 71.0",
    "MaxF as published, 22 coefficients": "73.2 / 69.7",
    "MaxF as published, 44 coefficients": "78.8 / 70.3",
}
TRANSMEMBRANE = r"\|(SP\+)?TM$"


def membrane(data, folder):
    proteins = pmaxf.read_proteins(data / "membrane/DeepTMHMM.3line.gz", select=TRANSMEMBRANE)
    folds = KFold(5, shuffle=True, random_state=0).split(proteins)
    splits = [[[proteins[at] for at in part] for part in fold] for fold in folds]
    profile_table(f"Table 1: {len(proteins)} membrane proteins, five splits", pmaxf.MembraneModel, splits, TABLE_1)
    problem = pmaxf.read(data / "maxfs/protein/tm_stat12_68p.lp.bz2")
    heading("The paper's own inequalities", "Training, %", "Paper")
    for method in ("paper", "search"):
        satisfied = 1 - pmaxf.maxf(problem, method=method).n_violated / len(problem.rows)
        row(f"MaxF, method {method}", f"{100 * satisfied:.2f}", 86.1)


def coil(data, folder):
    split = [pmaxf.read_proteins(*jpred(data, part, "seqs_fasta", "dssp")) for part in ("training", "blind")]
    profile_table("Table 2: coil, JPred4 training and blind sets", pmaxf.CoilModel, [split], TABLE_2)


def profile_table(title, kind, splits, published):
    splits = [(training, unseen(control, training)) for training, control in splits]
    found = [compare(kind, *split) for split in splits]
    truths = [np.concatenate([kind.states.truth(one) for one in control]) for _, control in splits]
    owners = Chains([one for _, control in splits for one in control]).owner
    several = len(splits) > 1
    heading(title, "Training, %", "Control, % (95% interval)", *["Mean ± SD of splits"] * several, "Paper")
    for name, (fitted, _) in found[0].items():
        right = [own[name][1] == truth for own, truth in zip(found, truths, strict=True)]
        means = [100 * own.mean() for own in right]
        training = "" if fitted is None else f"{100 * np.mean([own[name][0] for own in found]):.1f}"
        spread = [f"{np.mean(means):.2f} ± {np.std(means, ddof=1):.2f}"] if several else []
        row(name, training, by_protein(np.concatenate(right), owners), *spread, published.get(name, ""))


def secondary(data, folder):
    training = pmaxf.read_proteins(*jpred(data, "training", "seqs_fasta", "dssp", "profiles"))
    model = trained(folder / "secondary.h5", lambda: pmaxf.SecondaryModel(networks=19).fit(training))
    blind = pmaxf.read_proteins(*jpred(data, "blind", "seqs_fasta", "dssp", "profiles", "jnet"))
    evaluation = model.evaluate(blind)
    heading("Table 3: JPred4 blind set, with profiles", "Q3, % (95% interval)", "Our lead")
    for name, method in evaluation.methods.items():
        row(name, measure(method, "accuracy"), measure(method, "lead") if "lead" in method.values else "")
    truth, owners = np.concatenate([model.states.truth(one) for one in blind]), Chains(blind).owner
    ours = np.concatenate([one.calls for one in model.predict(blind)]) == truth
    bare = [dataclasses.replace(one, profile=None) for one in training]
    for name, proteins in {"One network (default)": training, "One network, without profiles": bare}.items():
        began = time.process_time()
        other = pmaxf.SecondaryModel().fit(proteins)
        name += f", {time.process_time() - began:.0f} CPU seconds"
        theirs = np.concatenate([one.calls for one in other.predict(blind)]) == truth
        row(name, by_protein(theirs, owners), by_protein(ours.astype(int) - theirs, owners))
    figures = evaluation.figures
    print(f"\nSOV {percent(figures['sov'], figures['sov_interval'])}")
    print(f"Calibration error {figures['calibration_error']:.1%}; median margin {figures['median_margin']:.2f}")
    write_report(folder / "secondary.png", evaluation)
    print(f"Figure 1 is {folder / 'secondary-margins.png'}")


def networks(data, folder):
    """What chose the default: 900 of the training domains are fitted, and the other 448 scored."""
    proteins = pmaxf.read_proteins(*jpred(data, "training", "seqs_fasta", "dssp", "profiles"))
    order = np.random.default_rng(0).permutation(len(proteins))
    training, held = ([proteins[at] for at in part] for part in np.split(order, [900]))
    truth, owners = np.concatenate([SECONDARY.truth(one) for one in held]), Chains(held).owner
    heading("Networks", "Q3, %", "Lead of 19")
    right = {}
    for count in (19, 7, 3, 1):
        calls = [one.calls for one in pmaxf.SecondaryModel(networks=count).fit(training).predict(held)]
        right[count] = (np.concatenate(calls) == truth).astype(int)
        row(count, by_protein(right[count], owners), by_protein(right[19] - right[count], owners))


def speed(data, folder):
    """Whole commands with the packaged models: starting, reading and writing included."""
    proteins = pmaxf.read_proteins(data / "membrane/DeepTMHMM.3line.gz")
    million = proteins[: np.cumsum([len(one) for one in proteins]).searchsorted(1_000_000) + 1]
    heading("Command", "Residues", "CPU seconds")
    with tempfile.TemporaryDirectory() as name:
        plain, table, segments = (Path(name, file) for file in ("a.fasta", "b.tsv", "c.gff3"))
        plain.write_text("".join(f">{one.name}\n{one.sequence}\n" for one in million))
        for task in PRETRAINED:
            seconds, fields = command("predict", task, plain, "-o", table, "--segments", segments)
            row(f"predict {task}, to TSV and GFF3", f"{fields['residues']:,}", seconds)


def netsurfp(data, folder):
    files, model = sorted(data.glob("secondary_structure/netsurfp/*")), folder / "coil.h5"
    seconds, fields = command("train", "coil", *files, "-o", model, ranks=2)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    control = command("evaluate", model, *files)[1]
    heading("Coil on NetSurfP, two ranks", "CPU seconds", "GB a rank", "NEW364, %", "Consensus alone", "LDA")
    others = (f"{100 * control['baselines'][name]['accuracy']:.2f}" for name in ("consensus alone", "LDA"))
    accuracy = percent(control["accuracy"], control["intervals"]["accuracy"])
    row(f"{fields['residues']:,} residues", seconds, peak, accuracy, *others)


def jpred(data, part, *kinds):
    return [path for kind in kinds for path in data.glob(f"secondary_structure/jpred4/{part}_retr231_{kind}.*")]


def unseen(control, training):
    return [one for one, seen in zip(control, np.isin(digests(control), digests(training)), strict=True) if not seen]


def trained(path, fit):
    if path.exists():
        print(f"\nUsing {path}; remove it to train again.")
    else:
        pmaxf.save_model(path, fit())
    return pmaxf.load_model(path)


def by_protein(gains, owners):
    """The mean of values that are -1, 0 or 1, and its interval."""
    bootstrap = Bootstrap(owners)
    interval = bootstrap.interval(gains + 1, 3, lambda counts: (counts[:, 2] - counts[:, 0]) / counts.sum(axis=1))
    return percent(gains.mean(), interval)


def measure(method, name):
    return percent(method.values[name], method.intervals[name])


def percent(value, interval):
    return f"{100 * value:.2f} ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"


def command(*words, ranks=1):
    """The CPU seconds of all ranks, and the command's JSON."""
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", ranks] * (ranks > 1)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = [*launcher, sys.executable, "-m", "pmaxf", *words, "--json", "--quiet"]
    done = subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, json.loads(done.stdout)


PARTS = {part.__name__: part for part in (membrane, coil, secondary, networks, speed, netsurfp)}
PARTS["splice"] = lambda data, folder: splice.main(data)

if __name__ == "__main__":
    use_one_core()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the data folder (default: $PMAXF_SHARED/data)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/papers"), help="for figures and slow models")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        PARTS[name](arguments.data or shared_folder() / "data", arguments.output)
