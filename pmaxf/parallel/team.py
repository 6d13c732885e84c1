"""The ranks that work on one problem, and the collective operations they use."""

from __future__ import annotations

import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from pmaxf.errors import InputError

T = TypeVar("T")


@dataclass
class Traffic:
    """What this rank has spent on collectives. `seconds` includes waiting for slower ranks."""

    calls: int = 0
    bytes: int = 0
    seconds: float = 0.0


class Team:
    """An mpi4py communicator, or this process alone. Every method is collective.

    A `borrowed` communicator is the caller's, who may have messages in flight on it, so the team talks on a duplicate.
    """

    def __init__(self, comm: Any = None, borrowed: bool = False) -> None:
        self.comm, self._borrowed = comm, borrowed
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.traffic = Traffic()

    @staticmethod
    def of(comm: Any) -> Team:
        """Accept what users pass as `comm`: None, an mpi4py communicator or a Team."""
        if comm is None or isinstance(comm, Team):
            return comm or Team()
        if not hasattr(comm, "Allreduce"):
            raise InputError(f"comm is a {type(comm).__name__}; pass an mpi4py communicator or None.")
        if not comm or comm.Is_inter():
            raise InputError("comm is freed, null or an intercommunicator; pass one that holds this rank, or None.")
        if comm.Get_size() > 1:
            _end_all_ranks_on_uncaught_exception()
            _duplicate(comm)  # now, while all ranks are here
        return Team(comm, borrowed=True)

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def sum(self, value: T) -> T:
        """Sum a number or an array over the ranks."""
        return self._reduce(value, "SUM")

    def sum_on_root(self, array: np.ndarray) -> np.ndarray | None:
        """Add the other ranks' contiguous arrays into the root's; None elsewhere. It sends half of what `sum` does."""
        if self.size > 1:
            sent, received = (_mpi().IN_PLACE, array) if self.is_root else (array, None)
            with self._counted(array.nbytes):
                self._private.Reduce(sent, received, _mpi().SUM, 0)
        return array if self.is_root else None

    def max(self, value: T) -> T:
        return self._reduce(value, "MAX")

    def min(self, value: T) -> T:
        return self._reduce(value, "MIN")

    def any(self, flag: object) -> bool:
        return bool(self.max(int(bool(flag))))

    def all(self, flag: object) -> bool:
        return not self.any(not flag)

    def sum_before(self, count: int) -> int:
        """The sum over the ranks below this one."""
        if self.size == 1:
            return 0
        with self._counted(8):
            return int(self._private.exscan(count) or 0)

    def broadcast(self, value: T, root: int = 0) -> T:
        """The root's value, which may be any object that pickles."""
        if self.size == 1:
            return value
        with self._counted(_size_of(value)):
            return self._objects.bcast(value, root)

    def broadcast_into(self, array: np.ndarray, root: int = 0) -> np.ndarray:
        """Overwrite a contiguous array with the root's; cheaper than `broadcast`."""
        if self.size > 1:
            with self._counted(array.nbytes):
                self._private.Bcast(array, root)
        return array

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the root, and an empty list elsewhere."""
        if self.size == 1:
            return [value]
        with self._counted(_size_of(value)):
            return self._objects.gather(value) or []

    def allgather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        with self._counted(_size_of(value)):
            return self._objects.allgather(value)

    def scatter(self, values: list[T] | None) -> T:
        """Hand the root's `values` out, one to each rank."""
        if self.size == 1:
            return (values or [])[0]
        with self._counted(_size_of(values)):
            return self._objects.scatter(values)

    def exchange(self, values: list[T]) -> list[T]:
        """Hand `values` out, one to each rank, and return what each rank has handed to this one."""
        if self.size == 1:
            return values
        with self._counted(_size_of(values)):
            return self._objects.alltoall(values)

    def concatenate(self, array: np.ndarray) -> np.ndarray:
        """All ranks' arrays end to end, on every rank."""
        return array if self.size == 1 else np.concatenate(self.allgather(array))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run a block that holds no collective. If it raises on any rank, it raises on all."""
        failure: Exception | None = None
        try:
            yield
        except Exception as error:
            failure = error
        self.raise_first(failure)

    def raise_first(self, failure: BaseException | None) -> None:
        """Raise, on every rank, the failure of the first rank that has one."""
        first = self.min(self.size if failure is None else self.rank)
        if first == self.size:
            return
        if failure is not None and self.rank == first:
            self.broadcast(_sendable(failure), first)
            raise failure
        raise self.broadcast(BaseException(), first)  # the argument only stands in for the failure that arrives

    def on_root(self, task: Callable[[], T]) -> T:
        """Run `task` on the root alone; every rank gets its value or its exception."""
        value: Any = None
        with self.together():
            if self.is_root:
                value = task()
        return self.broadcast(value)

    def on_this_node(self, value: T) -> list[T]:
        """The values of the ranks that share this rank's memory."""
        if self.size == 1:
            return [value]
        node = self._private.Split_type(_mpi().COMM_TYPE_SHARED)
        values = node.allgather(value)
        node.Free()
        return values

    def abort(self, code: int) -> None:
        """End every rank now. Not collective; does nothing in a lone process."""
        if self.size > 1:
            self.comm.Abort(code)

    @property
    def _private(self) -> Any:
        """The communicator on which no message of the caller's can be in flight."""
        return _duplicate(self.comm) if self._borrowed else self.comm

    @property
    def _objects(self) -> Any:
        # Plain pickling stops at 2 GiB, the largest count that MPI 3 can express.
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self._private)

    def _reduce(self, value: Any, operation: str) -> Any:
        if self.size == 1:
            return value
        buffer = np.array(value, order="C")
        with self._counted(buffer.nbytes):
            self._private.Allreduce(_mpi().IN_PLACE, buffer, getattr(_mpi(), operation))
        return buffer if buffer.ndim else buffer.item()

    @contextmanager
    def _counted(self, size: int) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.traffic.calls += 1
        self.traffic.bytes += size
        self.traffic.seconds += time.perf_counter() - began


def library_communicator(team: Team) -> Any:
    """A real communicator of the team's ranks, for another library. It starts MPI. Collective."""
    return _mpi().COMM_SELF if team.comm is None else team._private


def _duplicate(comm: Any) -> Any:
    """The one duplicate of a caller's communicator. MPI allows only a few thousand, so it is kept as an attribute."""
    if (duplicate := comm.Get_attr(_duplicate_key())) is None:
        comm.Set_attr(_duplicate_key(), duplicate := comm.Dup())
    return duplicate


@cache
def _duplicate_key() -> int:
    def free_with_the_original(comm: Any, _: int, duplicate: Any) -> None:
        # These two are freed only in MPI_Finalize, where what PETSc left attached to the duplicate would fail.
        if comm not in (_mpi().COMM_WORLD, _mpi().COMM_SELF):
            duplicate.Free()

    return _mpi().Comm.Create_keyval(delete_fn=free_with_the_original)


def _sendable(failure: BaseException) -> BaseException:
    """The exception itself if it survives pickling, and otherwise its text."""
    try:
        return pickle.loads(pickle.dumps(failure))
    except Exception:
        return RuntimeError(f"Another rank raised {type(failure).__name__}: {failure}")


@cache
def _mpi() -> Any:
    from mpi4py import MPI

    return MPI


@cache
def _end_all_ranks_on_uncaught_exception() -> None:
    """Otherwise the rank would wait in MPI_Finalize for the others, which wait for it in a collective."""
    from mpi4py.run import set_abort_status

    report = sys.excepthook

    def report_and_abort(*exception: Any) -> None:
        report(*exception)
        set_abort_status(exception[1])

    sys.excepthook = report_and_abort


def _size_of(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size_of, value))
    return getattr(value, "nbytes", 8)


def even_share(count: int, parts: int, part: int) -> slice:
    """The `part`-th of `parts` nearly equal runs of `count` items."""
    return slice(count * part // parts, count * (part + 1) // parts)
