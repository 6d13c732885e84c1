"""Read a problem in any format but HDF5. Each format's reader is imported only when it is needed."""

from typing import Any

from pmaxf.io.paths import PathLike, naming
from pmaxf.io.suffixes import file_format
from pmaxf.model.decisions.groups import groups_from_names
from pmaxf.model.problem import ROW_DEFAULTS, ROW_LABELS
from pmaxf.parallel.team import Team, even_share


def read(path: PathLike, team: Team, relax: bool) -> dict[str, Any]:
    """This rank's arguments of `Problem`. The ranks share a table; the root parses other formats. Collective."""
    kind = file_format(path)
    shares = None
    with naming(path):
        if kind == "table":
            from pmaxf.io.exchange.system_table import read_system

            return read_system(path, team)
        with team.together():
            if team.is_root:
                whole = _whole(path, kind, relax)
                shares = [whole] if team.size == 1 else [_share(whole, team.size, rank) for rank in range(team.size)]
    return team.scatter(shares)


def _whole(path: PathLike, kind: str, relax: bool) -> dict[str, Any]:
    if kind in ("lp", "mps"):
        from pmaxf.io.lp_mps.read import read_lp_mps

        whole = read_lp_mps(path, kind, relax)
        if "row_names" in whole:
            whole["group"] = groups_from_names(whole["row_names"])
        return whole
    from pmaxf.io.exchange.array_files import read_mat, read_npz

    return read_npz(path) if kind == "npz" else read_mat(path)


def _share(whole: dict[str, Any], size: int, rank: int) -> dict[str, Any]:
    """One rank's part of the arguments. A single value that stands for a whole vector goes to every rank."""
    rows = even_share(whole["A"].shape[0], size, rank)
    by_row = [name for name in ("A", *ROW_DEFAULTS, *ROW_LABELS) if getattr(whole.get(name), "ndim", 0)]
    return whole | {name: whole[name][rows] for name in by_row}
