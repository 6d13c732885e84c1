"""Read the arguments of `Problem`, by name, from a NumPy .npz file or a MATLAB .mat file older than version 7.3."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.io

from pmaxf.errors import InputError
from pmaxf.io.parts import BY_ROW, KNOWN, SCALARS, nearest_part
from pmaxf.io.paths import PathLike
from pmaxf.model.arrays import as_matrix
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team

_REMEDY = "Store a problem this large as HDF5."


def read_npz(path: PathLike) -> dict[str, Any]:
    with _loading("Save it with numpy.savez(path, A=A, b=b)."):
        with zipfile.ZipFile(path) as archive:
            require_memory(Team(), sum(entry.file_size for entry in archive.infolist()), "Reading it", _REMEDY)
        with np.load(path, allow_pickle=False) as arrays:
            found = {name: _plain_array(arrays, name) for name in arrays}
    return _arguments(found)


def _plain_array(arrays: Any, name: str) -> np.ndarray:
    try:
        return arrays[name]
    except ValueError:
        raise InputError(
            f"{name!r} holds Python objects, which are unsafe to load, or is damaged. Save a data frame's text with "
            ".to_numpy(str) and its numbers with .to_numpy(float); a sparse matrix needs HDF5."
        ) from None


def read_mat(path: PathLike) -> dict[str, Any]:
    with _loading("Save it with save('problem.mat', 'A', 'b'), and in Octave with -v7."), open(path, "rb") as stream:
        entries = sum(np.prod(shape, dtype=float) for _, shape, kind in scipy.io.whosmat(stream) if kind == "double")
        require_memory(Team(), 2 * 8 * entries, "Reading it", _REMEDY)  # MATLAB's order is not NumPy's, so A is copied
        stream.seek(0)
        found = scipy.io.loadmat(stream)
    return _arguments({name: _from_matlab(value) for name, value in found.items() if not name.startswith("__")})


@contextmanager
def _loading(remedy: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the loaders raise many kinds for a damaged file
        raise InputError(f"It cannot be read ({str(error).rstrip('.')}). {remedy}") from None


def _from_matlab(value: Any) -> Any:
    """Text comes as a cell array of strings, or as a matrix of characters whose rows are padded with spaces."""
    is_cell_array = type(value) is np.ndarray and value.dtype == object
    if is_cell_array and all(np.asarray(cell).dtype.kind == "U" for cell in value.flat):
        return np.array(["".join(cell.flat) for cell in value.flat])
    return np.strings.rstrip(value) if value.dtype.kind == "U" else value


def _arguments(arrays: dict[str, Any]) -> dict[str, Any]:
    _check_names(arrays)
    A = as_matrix(arrays.pop("A"))
    arguments = {"A": A, "b": None}
    for name, array in arrays.items():
        array = array.toarray() if hasattr(array, "toarray") else np.asarray(array)
        if array.size:  # as in MATLAB's own calls, an empty one is absent
            arguments[name] = _vector_or_value(name, array, A.shape)
    if arguments.get("maximize", 0) not in (0, 1):
        raise InputError(f"maximize is {arguments['maximize']}; store it as 0 or 1.")
    return arguments


def _check_names(names: Collection[str]) -> None:
    if unknown := sorted(set(names) - set(KNOWN)):
        meant = nearest_part(unknown[0])
        remedy = f"Rename it {meant}" if meant else f"Use the names {', '.join(KNOWN)}"
        raise InputError(f"{unknown[0]!r} is no part of a problem. {remedy}, or leave it out. The rows are A x >= b.")
    if "A" not in names or ("b" not in names and "b_upper" not in names):
        raise InputError(f"There is no array {'b' if 'A' in names else 'A'}; add it. The rows are A x >= b.")


def _vector_or_value(name: str, array: np.ndarray, shape_of_A: tuple[int, int]) -> Any:
    """MATLAB stores both as matrices."""
    if array.dtype.kind not in ("biuf" if name in SCALARS else "biufSU"):
        raise InputError(f"{name} holds {array.dtype}; store real numbers, or for names a cell array of text.")
    if array.size == 1 and not name.endswith("names"):
        return array.item()
    if name in SCALARS:
        raise InputError(f"{name} has shape {array.shape}; give one number.")
    length, each = (shape_of_A[0], "row") if name in BY_ROW else (shape_of_A[1], "column")
    if not array.size == length == max(array.shape, default=1):
        raise InputError(f"{name} has shape {array.shape}; give one for each {each} of A ({length:,}), or transpose A.")
    return array.ravel()
