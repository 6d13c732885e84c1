"""Solve millions of linear inequalities in parallel, or satisfy as many as possible."""

from importlib import import_module
from typing import Any

from pmaxf.errors import InputError
from pmaxf.version import __version__

# Loaded on first use: the command line must not pay for scikit-learn to print its help.
_HOMES = {
    "Problem": "pmaxf.model.problem",
    "Progress": "pmaxf.model.run",
    "Result": "pmaxf.model.result",
    "Settings": "pmaxf.model.settings",
    "Status": "pmaxf.model.result",
    "read": "pmaxf.io.problems",
    "write": "pmaxf.io.problems",
    "read_result": "pmaxf.io.results",
    "write_result": "pmaxf.io.results",
    "write_violated": "pmaxf.io.export",
    "feasible_subsystem": "pmaxf.io.export",
    "checkpointed": "pmaxf.io.checkpoint",
    "Family": "pmaxf.io.families",
    "generate": "pmaxf.io.generated",
    "write_generated": "pmaxf.io.generated",
    "linprog": "pmaxf.ipm.linprog",
    "submit": "pmaxf.cli.submit",
    "Job": "pmaxf.jobs.job",
    "JobError": "pmaxf.jobs.job",
    "verify": "pmaxf.model.verify",
    "solve": "pmaxf.ipm.solve",
    "center": "pmaxf.feasibility.center",
    "conflict": "pmaxf.feasibility.conflict",
    "elastic": "pmaxf.feasibility.elastic",
    "maxf": "pmaxf.feasibility.maxf",
    "ConsensusClassifier": "pmaxf.learn.consensus",
    "MaxFClassifier": "pmaxf.learn.maxf_classifier",
    "write_report": "pmaxf.report.page",
    "SVC": "pmaxf.learn.svm.classifier",
    "SpliceClassifier": "pmaxf.bio.splice.classifier",
    "read_windows": "pmaxf.bio.splice.files",
    "Protein": "pmaxf.bio.protein",
    "read_proteins": "pmaxf.bio.formats.read",
    "MembraneModel": "pmaxf.bio.profile_models",
    "CoilModel": "pmaxf.bio.profile_models",
    "SecondaryModel": "pmaxf.bio.secondary",
    "write_residues": "pmaxf.bio.prediction",
    "write_segments": "pmaxf.bio.prediction",
    "save_model": "pmaxf.learn.model_file",
    "load_model": "pmaxf.learn.model_file",
}

__all__ = ["InputError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pmaxf' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
