"""Whether a fitted model suits its data, judged without a normalising constant."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError
from propriety._base.limits import require_memory
from propriety._base.partitions import Partitions
from propriety._base.plot import COLOURS, MUTED, axes
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.threads import serial_blas
from propriety._base.types import Floats
from propriety.data.rows import Weighting
from propriety.fitting import text
from propriety.fitting.cliques import Block, sum_blocks
from propriety.fitting.minimise import minimise
from propriety.fitting.moments import MomentTest, moment_tests, probabilities
from propriety.fitting.problem import Problem, known_to_differ
from propriety.fitting.units import FEWEST_UNITS, Grouping

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.fitting.result import Fit

Obstacle: TypeAlias = Literal["penalised", "large", "few", "saturated"]

_LEVEL = 0.05
_BINS = 10
_MOST_PARAMETERS = 6000
_MOST_REFITTED = 600


@result
class Check(Result):
    """Two tests that any right model passes, and its conditional probabilities in bins.

    Attributes:
        calibration: The test that the conditional probabilities are calibrated.
        agreement: The test that the log and Brier rules agree on the parameters.
        p_value: That of both at once; None if there is no test.
        obstacle: Why there is none: the fit is ``"penalised"``, too ``"large"``, on too ``"few"``
            rows or clusters, or ``"saturated"``.
        bins: The conditional probabilities in tenths, with how often their outcomes happened.
    """

    calibration: MomentTest | None = None
    agreement: MomentTest | None = None
    p_value: float | None = None
    obstacle: Obstacle | None = None
    bins: Sequence[Record]

    @property
    def adequate(self) -> bool | None:
        """False if the model is rejected at 5%; None if there is no test."""
        return None if self.p_value is None else self.p_value >= _LEVEL

    def records(self) -> Sequence[Record]:
        tests = {"calibration": self.calibration, "agreement": self.agreement}
        return [{"test": name, **asdict(test)} for name, test in tests.items() if test]

    def summary(self) -> Sequence[str | Grid]:
        tables = Grid(self.records(), text.CHECK_TESTS), Grid(self.bins, text.CHECK_BINS)
        return [text.verdict(self), *(table for table in tables if table.rows)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "adequate": self.adequate,
            "p_value": self.p_value,
            "obstacle": self.obstacle,
            "tests": list(self.records()),
            "bins": list(self.bins),
        }

    def pictures(self) -> Sequence[Picture]:
        return [Picture(text.CHECK_BINS + ".", self._draw, (4.6, 4.2))]

    def _draw(self, ax: Axes) -> None:
        fitted, observed, share = ([row[key] for row in self.bins] for key in text.BIN_KEYS[2:])
        plot_bins(fitted, observed, share, ax)


def plot_bins(fitted: ArrayLike, observed: ArrayLike, share: ArrayLike, ax: Axes | None) -> Axes:
    """Each bin's mean probability against how often its outcomes happened, sized by its share."""
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color=MUTED, linewidth=1, zorder=0)
    ax.scatter(fitted, observed, s=12 + 300 * np.array(share), color=COLOURS[0], clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.set(xlabel="Fitted conditional probability", ylabel="Observed share")
    return ax


@serial_blas()
def check(fit: Fit, data: Any, weighting: Weighting) -> Check:
    """Check a fit against the data that it was fitted to."""
    problem, theta = fit.model.for_check(data, weighting, fit)
    if len(theta) != len(problem.start) or known_to_differ(fit.fingerprint, problem.fingerprint):
        raise InputError(text.OTHER_DATA)
    bins = calibration_bins(problem.blocks, theta)
    grouping = Grouping.of(problem.blocks) if problem.dependent else Grouping()
    if min([problem.n // 3, *map(len, grouping.ways)]) < FEWEST_UNITS and not problem.simulated:
        return Check(bins=bins, obstacle="few")
    if np.any(problem.penalty):
        if (plain := _unpenalised(problem, theta)) is None:
            return Check(bins=bins, obstacle="penalised")
        theta = plain
    if len(theta) > _MOST_PARAMETERS:
        return Check(bins=bins, obstacle="large")
    require_memory(8 * 8.0 * (len(theta) + 500) ** 2, f"A check of {len(theta):,} parameters")
    calibration, agreement, both = moment_tests(problem, theta, grouping)
    if both is None:
        return Check(bins=bins, obstacle="saturated")
    return Check(calibration=calibration, agreement=agreement, p_value=both.p_value, bins=bins)


def _unpenalised(problem: Problem[Any], theta: Floats) -> Floats | None:
    """The estimate with no penalty, if there is one. Shrinkage alone would fail the tests."""
    if len(theta) > _MOST_REFITTED:
        return None
    plain = copy.copy(problem)
    plain.penalty, plain.search = 0.0, None
    try:
        return minimise(plain, theta).estimate
    except EstimateError:
        return None


def calibration_bins(blocks: Partitions[Sequence[Block]], theta: Floats) -> list[Record]:
    """The blocks' conditional probabilities in tenths, with how often their outcomes happened."""
    table = blocks.sum(sum_blocks, _binned, 1, theta)
    rows = (
        (i / _BINS, (i + 1) / _BINS, p / n, y / n, n / float(table[0].sum()))
        for i, (n, p, y) in enumerate(table.T.tolist())
        if n > 0
    )
    return [dict(zip(text.BIN_KEYS, row, strict=True)) for row in rows]


def _binned(block: Block, theta: Floats) -> Floats:
    """(3, bins): the weight of the points in each bin, their probability, and their outcomes."""
    sums = np.zeros((3, _BINS))
    for batch in block.cliques(theta, 0):
        p, y = probabilities(batch)
        p, y = (p[:, 1:], y[:, 1:]) if p.shape[1] == 2 else (p, y)
        mass = (block.rows.mass[batch._row_index()] * batch.weight)[:, None] * (p > 0)
        place = np.minimum(p * _BINS, _BINS - 1).astype(np.intp).ravel()
        sums += [np.bincount(place, (mass * x).ravel(), _BINS) for x in (1, p, y)]
    return sums
