"""The format that a file name's ending gives."""

from pathlib import Path

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import plain_suffix

_HDF5 = (".h5", ".hdf5", ".hdf", ".he5")
_TEXT = {".lp": "lp", ".mps": "mps", ".qps": "mps", ".csv": "table", ".tsv": "table", ".tab": "table"}
_ARRAYS = {".npz": "npz", ".mat": "mat"}
_NOT_HDF5 = (*_TEXT, ".json", ".txt", ".html", ".npy", ".npz")


def check_hdf5_name(path: PathLike | None, what: str) -> None:
    if path is not None and plain_suffix(path) in _NOT_HDF5:
        raise InputError(f"{what} is an HDF5 file, so {path} should end in .h5. For text, see --json.")


def file_format(path: PathLike, writing: bool = False) -> str:
    """The format of a problem file: hdf5, lp or mps; or, if it is only to be read, also table, npz or mat."""
    suffix = Path(path).suffix.lower()
    kind = "hdf5" if suffix in _HDF5 else _ARRAYS.get(suffix) or _TEXT.get(plain_suffix(path))
    if writing and kind not in ("hdf5", "lp", "mps"):
        raise InputError(
            f"Cannot write {path}: pmaxf writes problems as .h5, .lp or .mps. End the name in one of them."
        )
    if kind is None:
        raise InputError(
            f"The ending of {path} is not that of a problem format. pmaxf reads HDF5 (.h5), NumPy (.npz), MATLAB "
            "(.mat), tables (.csv, .tsv), LP (.lp) and MPS (.mps); text may go on with .gz, .bz2 or .xz. "
            "Save the problem in one of these formats."
        )
    if kind == "mat":
        import h5py

        return "hdf5" if h5py.is_hdf5(path) else kind  # MATLAB's version 7.3 is HDF5
    return kind
