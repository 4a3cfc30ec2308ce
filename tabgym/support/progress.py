"""The progress bar."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress(
    description: str, total: float | None, show: bool | None = None, delay: float = 1.0
) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the amount of work done so far.

    With `show=None` a bar appears in a terminal or a notebook, once the work outlasts `delay` seconds.
    The bar is plain text, so a notebook needs no widgets for it.
    """
    watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not (watched if show is None else show):
        yield lambda done: None
        return
    started, bar = time.time(), None

    def report(done: float) -> None:
        nonlocal bar
        # Making a bar takes longer than solving a small model does.
        if bar is None and (show or time.time() >= started + delay):
            from tqdm import tqdm

            layout = "{l_bar}{bar}| {elapsed}<{remaining}" if total else "{desc}: {elapsed}"
            bar = tqdm(desc=description, total=total, leave=bool(show), bar_format=layout)
            bar.start_t = bar.last_print_t = started
        if bar is not None:
            bar.update(min(done, total or done) - bar.n)

    try:
        report(0)
        yield report
    finally:
        if bar is not None:
            bar.close()
