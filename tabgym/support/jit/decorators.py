"""The decorators that compile hot loops."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numba
from numba.core.registry import CPUDispatcher

from tabgym.support.garbage import collection_paused
from tabgym.support.jit.cache import KernelCache
from tabgym.support.jit.pipelines import CalleeCompiler, KernelCompiler

_F = TypeVar("_F", bound=Callable[..., Any])


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function with a `KernelCache`."""

    def __init__(self, function: Any, local_types: Any, options: dict[str, Any]) -> None:
        super().__init__(function, local_types, options, pipeline_class=KernelCompiler)
        self._cache = KernelCache(self, KernelCompiler)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Other kernels call a copy without the wrapper for calls from Python, which is slow to compile."""
        options = {**self.targetoptions, "no_cpython_wrapper": True}
        self._unwrapped = CPUDispatcher(self.py_func, {}, options, pipeline_class=CalleeCompiler)
        self._unwrapped._cache = KernelCache(self, CalleeCompiler)
        return numba.types.Dispatcher(self._unwrapped)

    def compile(self, signature: Any) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError(
                "tabgym needs Numba's compiler: unset NUMBA_DISABLE_JIT. "
                "To debug a rule of your own in Python, remove its `inline` decorators."
            )
        with collection_paused():
            return super().compile(signature)


@overload
def kernel(function: _F, /) -> _F: ...
@overload
def kernel(**options: Any) -> Callable[[_F], _F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first call, without the GIL, and cache on disk. `options` go to `numba.njit`.

    Indexing is unchecked and division by zero follows NumPy: validate the arguments first.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return _Kernel(function, {}, options)


def inline(function: _F) -> _F:
    """Compile a small function into its callers, with Numba. Python can call it too.

    Args:
        function: A function of numbers, arrays and tuples of them. Its indexing is not checked.

    Returns:
        The compiled function.
    """
    return kernel(forceinline=True, nogil=False)(function)


def in_place(function: _F) -> _F:
    """A `kernel` that creates no array and returns none, so it counts no references and needs no `borrow`.

    It compiles faster, above all if it takes tuples of arrays. What it calls in a loop must be
    `in_place` or `inline_in_place` too, or else counts references at every call.
    """
    return kernel(_nrt=False)(function)


def inline_in_place(function: _F) -> _F:
    """An `in_place` function that is compiled into its callers."""
    return kernel(_nrt=False, forceinline=True, nogil=False)(function)


def bind(compiled: Any, fixed: tuple[Any, ...], examples: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel with its first arguments fixed, and without the check of types that dominates a short call.

    The other arguments must have exactly the types of `examples`.
    """
    return functools.partial(compiled.compile(tuple(map(numba.typeof, (*fixed, *examples)))), *fixed)
