"""Check files before work starts, and replace them whole or not at all. Nothing here is collective."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pmaxf.errors import InputError

PathLike = str | os.PathLike[str]


def check_readable(path: PathLike) -> None:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist; check the name and the working folder.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read; check its permissions.")


def check_writable(path: PathLike) -> None:
    """Raise now if `replacing(path)` could not start. Leaves nothing behind."""
    with _writing(path):
        _new_file_beside(_target(path)).unlink()


@contextmanager
def replacing(path: PathLike, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary file to fill and close. It then reaches the disk and takes the place of `path`.

    If the block raises, an earlier file stays as it was. An OSError, such as a full disk, becomes an InputError.
    """
    with _writing(path):
        target = _target(path)
        temporary = _new_file_beside(target)
        try:
            with suppress(OSError):  # there is no earlier file, or the file system has no modes
                shutil.copymode(target, temporary)
            yield temporary
            if durable:
                _sync(temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    if durable:
        with suppress(OSError):  # not every file system can sync a folder
            _sync(target.parent)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class Stamp:
    """A file's size and time of change, by which to notice that it has changed between two passes over it."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.absolute_path = path, os.path.abspath(path)
        self._state = self._read()

    def check(self) -> None:
        if (state := self._read()) != self._state:
            raise InputError(
                f"{self.path} has {'changed' if state else 'vanished'} since it was first read. Streamed rows are read "
                "again for each pass, so put the file back, leave it alone, and run again; a checkpoint is still good."
            )

    def _read(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.absolute_path)
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns


def reason(error: Exception) -> str:
    """The system's words for a failure, if it has an error number."""
    number = getattr(error, "errno", None)
    return os.strerror(number).lower() if number else str(error)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason(error)}. Choose a writable folder that has room.") from None


def _target(path: PathLike) -> Path:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    target = Path(os.path.realpath(path))  # a link keeps pointing at the new file
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name, or remove it.")
    return target


def _new_file_beside(target: Path) -> Path:
    temporary = target.with_name(f".{target.name[:48]}.{os.urandom(4).hex()}.part")
    temporary.touch(exist_ok=False)
    return temporary


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
