"""A cost model of one solve of m rows on p ranks, fitted to measured runs:

    compute        fixed + (spread + per_row·m) / p + unshared·m
    communication  ⌈log₂ p⌉ · (latency·collectives(m) + bytes(m) / bandwidth)

The collectives and bytes of a rank are counted, and are fitted as powers of m.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls


@dataclass(frozen=True)
class Power:
    scale: float
    exponent: float

    @staticmethod
    def fit(rows, counts):
        """Never falling: more rows are not expected to take fewer messages."""
        rows, counts = np.log(rows), np.log(counts)
        exponent = max(float(np.polyfit(rows, counts, 1)[0]), 0.0)
        return Power(float(np.exp(np.mean(counts - exponent * rows))), exponent)

    def at(self, rows):
        return self.scale * rows**self.exponent


@dataclass(frozen=True)
class Traffic:
    collectives: Power
    bytes: Power
    latency: float
    bandwidth: float

    @staticmethod
    def fit(runs):
        runs = [run for run in runs if run["ranks"] > 1]
        counts = (Power.fit(_column(runs, "rows"), _column(runs, name)) for name in ("collectives", "bytes"))
        stages = _stages(_column(runs, "ranks"))
        latency = np.median(_column(runs, "small_sum_seconds") / stages)
        bandwidth = np.median(8 * _column(runs, "columns") ** 2 * stages / _column(runs, "gram_sum_seconds"))
        return Traffic(*counts, float(latency), float(bandwidth))

    def seconds(self, rows, ranks):
        return _stages(ranks) * (self.latency * self.collectives.at(rows) + self.bytes.at(rows) / self.bandwidth)


@dataclass(frozen=True)
class Model:
    fixed: float
    spread: float
    per_row: float
    unshared: float
    """Work on one rank that grows with m, or ranks that compete for memory bandwidth: timings cannot tell which."""
    traffic: Traffic

    @staticmethod
    def fit(runs):
        """Least squares in the relative error, with no negative cost."""
        rows, ranks, seconds = (_column(runs, name) for name in ("rows", "ranks", "seconds"))
        traffic = Traffic.fit(runs)
        terms = np.column_stack([np.ones(len(runs)), 1 / ranks, rows / ranks, rows]) / seconds[:, None]
        sizes = np.linalg.norm(terms, axis=0)
        costs = nnls(terms / sizes, 1 - traffic.seconds(rows, ranks) / seconds)[0] / sizes
        return Model(*costs.tolist(), traffic)

    def compute_seconds(self, rows, ranks):
        return self.fixed + (self.spread + self.per_row * rows) / ranks + self.unshared * rows

    def seconds(self, rows, ranks):
        return float(self.compute_seconds(rows, ranks) + self.traffic.seconds(rows, ranks))


def held_out_seconds(runs):
    """Each run's time as predicted by the model of all the others."""
    return [Model.fit([o for o in runs if o is not run]).seconds(run["rows"], run["ranks"]) for run in runs]


def project(model, runs, rows, ranks, latency, bandwidth, disk_bandwidth):
    """Seconds on a cluster whose network adds `latency` and is no faster than `bandwidth`. Not a measurement."""
    local, largest = model.traffic, max(runs, key=lambda run: (run["rows"], run["ranks"]))
    network = Traffic(local.collectives, local.bytes, local.latency + latency, min(local.bandwidth, bandwidth))
    communication, serial = float(network.seconds(rows, ranks)), model.unshared * rows
    # Competition for memory grows no worse than on the most ranks measured, since new nodes bring their own.
    compute = model.compute_seconds(rows, ranks) - serial * max(1 - max(_column(runs, "ranks")) / ranks, 0)
    growth = rows / largest["rows"]
    read = largest["read_seconds"] * growth * largest["ranks"] / ranks
    return {
        "rows": rows,
        "ranks": ranks,
        "seconds": float(compute + communication),
        "compute_seconds": float(compute),
        "communication_seconds": communication,
        "seconds_if_serial": model.compute_seconds(rows, ranks) + communication,
        "read_seconds": max(read, largest["matrix_bytes"] * growth / disk_bandwidth),
        "write_seconds": largest["write_seconds"] * growth,  # as on NFS, where all parts go through one rank
    }


def _column(runs, name):
    return np.array([run[name] for run in runs], float)


def _stages(ranks):
    return np.ceil(np.log2(ranks))
