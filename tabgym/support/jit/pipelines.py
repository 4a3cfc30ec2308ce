"""Numba's compiler, less the work that it does twice.

Numba optimises each function and emits its machine code, and does both again for each caller that takes it in. That
lengthens the wait, and a loop that was unrolled for any length cannot be unrolled for the length that a caller knows.
"""

from typing import Any, ClassVar

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Callable(JITCodeLibrary):  # type: ignore[misc]
    """Optimises the wrapper for calls from Python only once, together with its kernel."""

    def _optimize_functions(self, module: Any) -> None:
        if module.name == "wrapper":
            module.data_layout = self._codegen._data_layout
        else:
            super()._optimize_functions(module)


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Hands its callers code that is only simplified, and emits none."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        self._finalize_dynamic_globals()
        # Numba stores the address of each function's Python environment in a global, so those must exist.
        kept = [item for item in self._final_module.global_variables if item.name.startswith("_ZN08NumbaEnv")]
        empty = self._codegen._create_empty_module(self.name)
        self._final_module = llvm.parse_assembly("\n".join(map(str, [empty, *kept])))
        super()._finalize_final_module()


class KernelCompiler(Compiler):  # type: ignore[misc]
    """The pipeline for a function that Python calls."""

    library_class: ClassVar[type] = _Callable

    def define_pipelines(self) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class CalleeCompiler(KernelCompiler):
    """The pipeline for a function that only compiled functions call."""

    library_class = _LinkedOnly
