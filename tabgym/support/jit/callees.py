"""Compiling a function that only other compiled functions call.

Numba optimises each function and emits its machine code, and does both again for each caller that takes it in. That
doubles the wait, and a loop that was unrolled for any length cannot be unrolled for the length that the caller knows.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Hands its callers the code as it was generated, and emits none."""

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        super()._optimize_functions(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        self._finalize_dynamic_globals()
        # Numba stores the address of each function's Python environment in a global, so those must exist.
        variables = self._final_module.global_variables
        environments = "\n".join(str(item) for item in variables if item.name.startswith("_ZN08NumbaEnv"))
        self._final_module = llvm.parse_assembly(
            f"{self._codegen._create_empty_module(self.name)}\n{environments}"
        )
        super()._finalize_final_module()


class CalleeCompiler(Compiler):  # type: ignore[misc]
    """Numba's pipeline, for a function that has no wrapper for calls from Python."""

    def define_pipelines(self) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()
