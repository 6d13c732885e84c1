"""How many cores a rank uses, and how a pass over the rows is spread on them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from pmaxf.parallel import cgroups
from pmaxf.parallel.team import Team, even_share

T = TypeVar("T")

# Waking a thread costs about as much as this many multiplications.
_WORK_PER_THREAD = 500_000

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def core_share(team: Team) -> int:
    """This rank's cores: those it may run on, or a container's quota, divided among the ranks that share them.

    Collective.
    """
    mine = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    neighbours = team.on_this_node(mine)
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdigit() and int(requested) > 0:
        return min(int(requested), len(mine))
    ranks_on_core = Counter(core for cores in neighbours for core in cores)
    share = min(sum(1 / ranks_on_core[core] for core in mine), _core_limit() / len(neighbours))
    return max(1, int(share + 1e-9))  # three thirds may add up to just under one


def thread_count() -> int:
    """The threads that `in_parts` may use here."""
    return _threads.get() or core_share(Team())


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Give `count` threads to `in_parts`. BLAS gets one, because its idle threads spin against ours."""
    token = _threads.set(count)
    try:
        with blas_threads(1):
            yield
    finally:
        _threads.reset(token)


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    with _blas().limit(limits=count, user_api="blas"):
        yield


def in_parts(task: Callable[[int, int], T], count: int, work_per_item: float) -> list[T]:
    """Call `task(start, stop)` on runs that cover `range(count)`, one for each thread. It should release the GIL."""
    parts = int(count * work_per_item / _WORK_PER_THREAD)
    if parts >= 2:  # only then is it worth asking how many threads there are
        parts = min(parts, thread_count())
    if parts < 2:
        return [task(0, count)]
    first, *others = (even_share(count, parts, part) for part in range(parts))
    pending = [_pool().submit(task, share.start, share.stop) for share in others]
    return [task(first.start, first.stop), *(future.result() for future in pending)]


@cache
def _core_limit() -> float:
    return cgroups.core_limit()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="pmaxf")


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a second BLAS, which must be loaded to be found

    return ThreadpoolController()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
