import sys

import pytest

from tabgym.support.progress import progress


@pytest.mark.parametrize(("delay", "shown"), [(0, True), (1000, False)])
def test_a_terminal_gets_a_bar_only_after_the_delay(delay, shown, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress("working", 10, delay=delay) as report:
        report(5)
    assert ("working" in capsys.readouterr().err) == shown
