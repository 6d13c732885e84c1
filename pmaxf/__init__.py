"""Solve millions of linear inequalities in parallel, or satisfy as many as possible."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pmaxf.errors import InputError
from pmaxf.version import __version__

if TYPE_CHECKING:  # a test keeps this list equal to _HOMES
    from pmaxf.bio.formats.read import read_proteins as read_proteins
    from pmaxf.bio.protein import Protein as Protein
    from pmaxf.bio.residues.prediction import write_residues as write_residues
    from pmaxf.bio.residues.prediction import write_segments as write_segments
    from pmaxf.bio.residues.profile_models import CoilModel as CoilModel
    from pmaxf.bio.residues.profile_models import MembraneModel as MembraneModel
    from pmaxf.bio.residues.secondary import SecondaryModel as SecondaryModel
    from pmaxf.bio.splice.classifier import SpliceClassifier as SpliceClassifier
    from pmaxf.bio.splice.read import read_windows as read_windows
    from pmaxf.cli.jobs.submit import submit as submit
    from pmaxf.cvxpy.convert import from_cvxpy as from_cvxpy
    from pmaxf.cvxpy.solver import CVXPYSolver as CVXPYSolver
    from pmaxf.decisions.repair import repair as repair
    from pmaxf.decisions.tolerate import tolerate as tolerate
    from pmaxf.feasibility.center import center as center
    from pmaxf.feasibility.conflict import conflict as conflict
    from pmaxf.feasibility.conflict import conflicts as conflicts
    from pmaxf.feasibility.elastic import elastic as elastic
    from pmaxf.feasibility.maxf import maxf as maxf
    from pmaxf.io.checkpoint import checkpointed as checkpointed
    from pmaxf.io.export import feasible_subsystem as feasible_subsystem
    from pmaxf.io.export import write_violated as write_violated
    from pmaxf.io.generate.families import Family as Family
    from pmaxf.io.generate.generated import generate as generate
    from pmaxf.io.generate.generated import write_generated as write_generated
    from pmaxf.io.problems import read as read
    from pmaxf.io.problems import write as write
    from pmaxf.io.results import read_result as read_result
    from pmaxf.io.results import write_result as write_result
    from pmaxf.ipm.linprog import linprog as linprog
    from pmaxf.ipm.solve import solve as solve
    from pmaxf.jobs.job import Job as Job
    from pmaxf.jobs.job import JobError as JobError
    from pmaxf.learn.linear.consensus import ConsensusClassifier as ConsensusClassifier
    from pmaxf.learn.linear.maxf_classifier import MaxFClassifier as MaxFClassifier
    from pmaxf.learn.model_file import load_model as load_model
    from pmaxf.learn.model_file import save_model as save_model
    from pmaxf.learn.regression.maxf_regressor import MaxFRegressor as MaxFRegressor
    from pmaxf.learn.regression.quantile import QuantileRegressor as QuantileRegressor
    from pmaxf.learn.svm.classifier import SVC as SVC
    from pmaxf.model.checks.verify import verify as verify
    from pmaxf.model.decisions.repairs import relaxations as relaxations
    from pmaxf.model.decisions.repairs import repaired as repaired
    from pmaxf.model.group_summary import group_summary as group_summary
    from pmaxf.model.problem import Problem as Problem
    from pmaxf.model.result import Result as Result
    from pmaxf.model.result import Status as Status
    from pmaxf.model.run import Progress as Progress
    from pmaxf.model.settings import Settings as Settings
    from pmaxf.report.page import write_report as write_report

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
    "Family": "pmaxf.io.generate.families",
    "generate": "pmaxf.io.generate.generated",
    "write_generated": "pmaxf.io.generate.generated",
    "linprog": "pmaxf.ipm.linprog",
    "CVXPYSolver": "pmaxf.cvxpy.solver",
    "from_cvxpy": "pmaxf.cvxpy.convert",
    "submit": "pmaxf.cli.jobs.submit",
    "Job": "pmaxf.jobs.job",
    "JobError": "pmaxf.jobs.job",
    "verify": "pmaxf.model.checks.verify",
    "solve": "pmaxf.ipm.solve",
    "center": "pmaxf.feasibility.center",
    "conflict": "pmaxf.feasibility.conflict",
    "conflicts": "pmaxf.feasibility.conflict",
    "tolerate": "pmaxf.decisions.tolerate",
    "repair": "pmaxf.decisions.repair",
    "repaired": "pmaxf.model.decisions.repairs",
    "relaxations": "pmaxf.model.decisions.repairs",
    "group_summary": "pmaxf.model.group_summary",
    "elastic": "pmaxf.feasibility.elastic",
    "maxf": "pmaxf.feasibility.maxf",
    "ConsensusClassifier": "pmaxf.learn.linear.consensus",
    "MaxFClassifier": "pmaxf.learn.linear.maxf_classifier",
    "QuantileRegressor": "pmaxf.learn.regression.quantile",
    "MaxFRegressor": "pmaxf.learn.regression.maxf_regressor",
    "write_report": "pmaxf.report.page",
    "SVC": "pmaxf.learn.svm.classifier",
    "SpliceClassifier": "pmaxf.bio.splice.classifier",
    "read_windows": "pmaxf.bio.splice.read",
    "Protein": "pmaxf.bio.protein",
    "read_proteins": "pmaxf.bio.formats.read",
    "MembraneModel": "pmaxf.bio.residues.profile_models",
    "CoilModel": "pmaxf.bio.residues.profile_models",
    "SecondaryModel": "pmaxf.bio.residues.secondary",
    "write_residues": "pmaxf.bio.residues.prediction",
    "write_segments": "pmaxf.bio.residues.prediction",
    "save_model": "pmaxf.learn.model_file",
    "load_model": "pmaxf.learn.model_file",
}

__all__ = ["InputError", "__version__", *_HOMES]
if find_spec("cvxpy") is None:  # or `from pmaxf import *` would fail
    __all__ = [name for name in __all__ if "cvxpy" not in name.lower()]


if not TYPE_CHECKING:  # a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'pmaxf' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
