"""Strong and weak scaling with one thread a rank, a cost model, and its projection to a billion rows."""

import argparse
import json
import shlex
import shutil
import sys
from pathlib import Path

from benchmarks.harness import use_one_core
from benchmarks.scaling import display, study
from pmaxf.cli.command import count
from pmaxf.errors import InputError
from pmaxf.jobs.script import default_launcher


def parse(words):
    parser = argparse.ArgumentParser(
        "python -m benchmarks.scaling", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--output", type=Path, default="build/scaling", help="folder for the results, and meanwhile the problems")
    add("--ranks", type=count, nargs="+", default=[1, 2], help="rank counts")
    add("--rows", type=count, default=10**6, help="rows for strong scaling, and on the fewest ranks for weak")
    add("--columns", type=count, default=200, help="columns")
    add("--dtype", choices=("float64", "float32"), default="float64", help="how A is stored")
    add("--task", choices=("elastic", "maxf"), default="elastic", help="the elastic LP, or the paper's MaxF")
    add("--repeats", type=count, default=5, help="solves in each run, of which the median counts")
    add("--launcher", default=shlex.quote(default_launcher()), help="what starts the ranks")
    add("--large", action="store_true", help="instead: " + study.large.__doc__)
    add("--latency", type=float, default=2e-6, help="seconds that the projected network adds to a message")
    add("--bandwidth", type=float, default=10e9, help="bytes a second on that network")
    add("--disk-bandwidth", type=float, default=20e9, help="bytes a second from the projected file system")
    options = parser.parse_args(words)
    options.ranks = sorted(set(options.ranks))
    if options.rows < 4:
        parser.error("give at least four rows")
    if len(options.ranks) < 2 and not options.large:
        parser.error("scaling needs at least two rank counts")
    if not shutil.which(program := next(iter(shlex.split(options.launcher)), "")):
        parser.error(f"the launcher {program!r} is not on PATH")
    return options


def main(words):
    options = parse(words)
    options.output.mkdir(parents=True, exist_ok=True)
    found = study.large(options) if options.large else study.scaling(options)
    path = options.output / ("large.json" if options.large else "scaling.json")
    record = {"format": "pmaxf-scaling", "version": 1, "options": vars(options), **found}
    path.write_text(json.dumps(record, indent=1, default=str))
    display.print_runs(found["runs"])
    if options.large:
        print(f"\nTen times the rows took {found['time_ratio']:.1f} times as long.")
    else:
        display.print_scaling(found)
        display.plot(found, path.with_suffix(".png"))
        display.print_speedup(found["speedup"], options)
    print(f"The results are in {options.output}.")


if __name__ == "__main__":
    use_one_core()
    try:
        main(sys.argv[1:])
    except InputError as error:
        sys.exit(str(error))
