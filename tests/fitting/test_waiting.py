"""What the user is told before and during a long fit."""

import contextlib
import io
import threading

import numpy as np
import pytest

import propriety as pr
from propriety._base import progress


@pytest.mark.parametrize(("rows", "warned"), [(15, True), (400, False)])
def test_more_parameters_than_values_are_announced(rows, warned, caplog):
    x = np.random.default_rng(0).integers(2, size=(rows, 46))
    x[:2] = [[0], [1]]
    with contextlib.suppress(pr.EstimateError):
        pr.fit(pr.models.Ising(select="ebic"), x, standard_errors=False)
    assert ("1,081 parameters, and the data only" in caplog.text) == warned


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.half_done = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "50%" in text:
            self.half_done.set()
        return super().write(text)


@pytest.mark.parametrize("slow", [False, True])
def test_a_bar_is_drawn_only_for_slow_work(slow, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_MOMENT", 0 if slow else 600)
    with progress.progress("Outer") as advance, progress.progress("Inner"):
        advance(0.5)
        assert not slow or terminal.half_done.wait(30)
    assert ("Outer" in terminal.getvalue()) == slow
    assert "Inner" not in terminal.getvalue()
