"""Compiling on a second core. Numba compiles one kernel at a time per process, but processes share the disk cache."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from numba.core import event


class _Starter(event.Listener):  # type: ignore[misc]
    """Starts a command when the first kernel is missing from the cache."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._tried = False
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        # A frozen application would start itself again.
        if not self._tried and not getattr(sys, "frozen", False):
            self._tried = True
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
            quiet = subprocess.DEVNULL
            with contextlib.suppress(OSError):
                self.process = subprocess.Popen(
                    self._command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
                )

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def compiling_ahead(module: str, arguments: Sequence[str]) -> Iterator[None]:
    """If the block has to compile, run `python -m module arguments` beside it, to compile what it will need later.

    The helper's only effect is on the cache, so the block gives the same result whether it helps, fails or is late.
    """
    starter = _Starter([sys.executable, "-P", "-m", module, *arguments])
    try:
        with event.install_listener("numba:compile", starter) if arguments else contextlib.nullcontext():
            yield
    finally:
        if starter.process is not None:
            starter.process.kill()
            starter.process.wait()
