"""The one way pmaxf compiles a kernel with Numba.

With NUMBA_DISABLE_JIT=1 the kernels run as plain Python, for a debugger or a coverage tool.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
OPTIONS: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F, **options: Any) -> F:
    """Compile on first use, release the GIL, and cache on disk wherever that is possible.

    Numba checks only the kernel's own file for changes, so keep a kernel beside the kernels it calls.
    """
    dispatcher: Any = numba.njit(nogil=True, **OPTIONS, **options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        with suppress(RuntimeError):  # no folder is writable
            dispatcher.enable_caching()
            _SharedCacheFile.install_in(dispatcher)
    return cast(F, dispatcher)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing. It counts no references to its arrays, and so compiles sooner."""
    return kernel(function, _nrt=False)


def inner(function: F) -> F:
    """Compile a function that only kernels call, and that allocates nothing, as a part of them."""
    return cast(F, numba.njit(**OPTIONS | {"_nrt": False, "no_cpython_wrapper": True})(function))


@register_jitable
def at(values: Any, position: int) -> float:
    """In a kernel, an entry of a vector that may be one value standing for all."""
    return values[numba.uint64(position if len(values) > 1 else 0)]


@contextmanager
def on_compiling(notify: Callable[[], None]) -> Iterator[None]:
    """Inside, call `notify` once, when the first kernel that is not in the cache begins to compile."""
    with event.install_listener("numba:compile", _FirstCompilation(notify)):
        yield


class _FirstCompilation(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify, self._has_notified = notify, False

    def on_start(self, compilation: Any) -> None:
        if not self._has_notified and compilation.data["dispatcher"].py_func.__module__.startswith("pmaxf."):
            self._has_notified = True
            self._notify()

    def on_end(self, compilation: Any) -> None:
        pass


class _SharedCacheFile(caching.IndexDataCacheFile):
    """A cache that many ranks may write at once: each file of code is named for its signature and processor.

    Numba numbers the files instead, so two ranks that compile different signatures at once can both take number 1,
    and a later run loads the wrong code. A lock would not do, as many cluster file systems have none. Numba's one
    public hook, the cache locator, chooses a folder for each function and never sees a signature.

    So this class relies on Numba's private names, and pyproject.toml allows only the releases that pass
    tests/parallel/test_compiled.py.
    """

    @classmethod
    def install_in(cls, dispatcher: Any) -> None:
        dispatcher._cache._cache_file.__class__ = cls

    def save(self, key: Any, data: Any) -> None:
        number = int(hashlib.sha256(repr(key).encode()).hexdigest()[:15], 16)
        name = self._data_name(number)
        with suppress(OSError):  # a full disk costs only the cache
            self._save_data(name, data)
            self._save_index({**self._load_index(), key: name})  # if another rank's entry is lost, it is compiled again

    def _load_index(self) -> Any:
        """Numba unpickles the index before it sees that it is stale, so a type that has since been renamed raises."""
        try:
            return super()._load_index()
        except (AttributeError, ImportError):
            return {}
