"""A disk cache for compiled kernels, addressed by their content.

Numba's own cache looks at one source file, so it serves stale code when a callee elsewhere changes. This one
names each entry after a hash of everything that the kernel can reach: its code, callees and constants.
"""

import contextlib
import enum
import functools
import hashlib
import pickle
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import is_jitted
from numba.misc.appdirs import AppDirs

from tabgym.support.fingerprints import Fingerprint, fingerprint

CHECKSUM_MARK = b"\ncrc32 "

_first_seen: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()


def _unchanged(kernel: Any) -> bool:
    """Whether a user's compiled function is still the code that its globals spell: compiling freezes them."""
    digest = fingerprint(kernel)
    return _first_seen.setdefault(kernel, None if kernel.signatures else digest) == digest


def _is_ours(item: Any) -> bool:
    source = getattr(item, "__wrapped__", item)
    return str(getattr(source, "__module__", "")).startswith("tabgym.")


def _is_plain(item: Any) -> bool:
    """Whether compiled code can take from `item` only what its fingerprint holds."""
    if isinstance(item, type):
        return issubclass(item, tuple | enum.Enum)
    return isinstance(item, enum.Enum)


@functools.cache
def _announce_compiling() -> None:
    """Say once why nothing seems to happen, if somebody is watching."""
    if sys.stderr and sys.stderr.isatty():
        print("tabgym is compiling code for its first use. Later runs skip this wait.", file=sys.stderr)


def _tuple_classes(kinds: Any) -> Iterator[Any]:
    for kind in getattr(kinds, "args", kinds):
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _tuple_classes(kind)


def _importable(sig: Any) -> bool:
    """Whether another process would find the same classes. One from a script comes back as a look-alike."""
    return all(
        kind.__module__ != "__main__"
        and getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind
        for kind in _tuple_classes(sig)
    )


class _CheckedFile(IndexDataCacheFile):  # type: ignore[misc]
    """An entry that ends in a checksum. Damaged machine code can unpickle cleanly, and then crash the process."""

    def _dump(self, obj: Any) -> bytes:
        payload: bytes = super()._dump(obj)
        return payload + CHECKSUM_MARK + b"%08x" % zlib.crc32(payload)

    def _load_data(self, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        payload, _, checksum = data.rpartition(CHECKSUM_MARK)
        if checksum != b"%08x" % zlib.crc32(payload):
            raise ValueError(f"{name} is damaged")
        return pickle.loads(data)


class KernelCache(NullCache):  # type: ignore[misc]
    """Takes the place of a dispatcher's cache. In any doubt, or if the folder cannot be written, kernels compile."""

    def __init__(self, kernel: Any, compiler: type) -> None:
        self._kernel = kernel
        self._compiler = compiler.__name__
        root = numba.config.CACHE_DIR or AppDirs("numba", appauthor=False).user_cache_dir
        self._folder = Path(root, "tabgym")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own cache refreshes the whole context here, which takes 0.3 s and only compiling needs.
        rtsys.initialize(target_context)
        entry = self._entry(sig, target_context.codegen())
        try:
            if entry is not None and (payload := entry.load(None)) is not None:
                return CompileResult._rebuild(target_context, *payload)
        except Exception:  # an empty or cut file can fail in any way
            with contextlib.suppress(OSError):
                entry.flush()
        _announce_compiling()
        return None

    def save_overload(self, sig: Any, result: Any) -> None:
        entry = self._entry(sig, result.codegen)
        if entry is not None and not result.lifted and not result.library.has_dynamic_globals:
            with contextlib.suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                entry.save(None, result._reduce())

    def _entry(self, sig: Any, codegen: Any) -> Any:
        code = Fingerprint(self._kernel)
        function = self._kernel.py_func
        foreign = [item for item in code.reached if not _is_ours(item)]
        kernels = [item for item in foreign if is_jitted(item)]
        # What an overload, a ufunc or an object means in compiled code is defined elsewhere.
        explicit = all(is_jitted(item) or _is_plain(item) for item in foreign)
        unchanged = [_unchanged(kernel) for kernel in kernels]
        # Loading imports the modules that the code came from, so they must be these, and be importable.
        functions = [function, *(kernel.py_func for kernel in kernels)]
        at_home = all(
            getattr(sys.modules.get(f.__module__), "__dict__", None) is f.__globals__ for f in functions
        )
        if not (code.complete and explicit and all(unchanged) and at_home and _importable(sig)):
            return None
        machine = (
            codegen.magic_tuple(),
            sys.version,
            numba.__version__,
            np.__version__,
            numba.config.BOUNDSCHECK,
        )
        classes = [(kind.__module__, kind._fields) for kind in _tuple_classes(sig)]
        modules = sorted(f.__module__ for f in functions)
        key = repr((code.digest, modules, sig, classes, machine, self._compiler))
        name = f"{function.__name__.strip('<>')}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        # One index per entry: two processes that add signatures to a shared index can swap each other's code.
        return _CheckedFile(str(self._folder), name, source_stamp=None)
