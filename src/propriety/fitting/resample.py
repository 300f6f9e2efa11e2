"""Bootstraps, permutations and subsamples: one statistic on many random draws of the data."""

import contextvars
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, ProprietyError
from propriety._base.limits import thread_count
from propriety._base.partitions import Partitions, is_dask
from propriety._base.progress import progress
from propriety._base.result import Grid, Record, Result, result
from propriety._base.threads import chunks, parallel_map, serial_blas
from propriety._base.types import Floats
from propriety.data.rows import Weighting
from propriety.fitting import text
from propriety.fitting.estimate import checked_pair, solved
from propriety.fitting.problem import GivenRules, Model
from propriety.fitting.student import tail

MOST_RESAMPLES = 100_000


def fewest_resamples(level: float) -> int:
    """The least B whose extreme draws lie beyond an interval: each cuts off 1/(B + 1)."""
    return math.ceil(1 / tail(level) - 1 - 1e-9)


def percentile_interval(draws: Floats, level: float) -> Floats:
    """The two ends, along a last axis, of the middle of draws that run along the first.

    They are NaN if the draws are too few to show where the tails begin.
    """
    ends = np.quantile(draws, [tail(level), 1 - tail(level)], axis=0).T
    return np.asarray(ends if len(draws) >= fewest_resamples(level) else ends * np.nan)


@dataclass(frozen=True)
class Draws:
    """A statistic on each random draw that gave one, and why the others did not."""

    values: Floats
    failures: Counter[str]

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence on the failures, if there were any."""
        failed, commonest = self.failures.total(), self.failures.most_common(1)
        return tuple(
            text.no_resample(failed, failed + len(self.values), why) for why, _ in commonest
        )

    def p_values(self, observed: Floats) -> Floats:
        """Under permutations: the share of draws, counting the data, that are at least as large."""
        # A draw that ties with the data must count, although two solves differ by their tolerance.
        larger = (self.values >= observed - 1e-7 * np.abs(observed)).sum(axis=0)
        return np.asarray((1 + larger) / (1 + len(self.values)))


def draws(
    statistic: Callable[[np.random.Generator], Floats],
    count: int,
    seed: int | None,
    label: str = "Resampling",
) -> Draws:
    """Call ``statistic`` with a generator for each draw, on the pool, with a progress bar.

    The results do not depend on the number of threads. A ``ProprietyError`` is counted, and the
    work goes on; it is an error only if fewer than two draws succeed.
    """
    if not 2 <= count <= MOST_RESAMPLES:
        raise InputError(f"{label} takes 2 to {MOST_RESAMPLES:,} resamples, not {count}.")

    def attempt(rng: np.random.Generator) -> Floats | str:
        try:
            return context.copy().run(statistic, rng)
        except ProprietyError as error:
            return str(error)

    generators, found = np.random.default_rng(seed).spawn(count), list[Floats | str]()
    with progress(label) as advance, serial_blas():
        context = contextvars.copy_context()  # Tells each refit that a bar is showing already.
        for wave in chunks(count, 4 * thread_count()):
            found += parallel_map(attempt, generators[wave])
            advance(wave.stop / count)
    values = np.array([each for each in found if not isinstance(each, str)])
    drawn = Draws(values, Counter(each for each in found if isinstance(each, str)))
    if len(values) < 2:
        raise EstimateError(drawn.notes[0])
    return drawn


@result
class Bootstrap(Result):
    """Estimates from resampled data.

    Attributes:
        names: The quantities estimated.
        estimate: Their values on the data itself.
        draws: (resamples that gave an estimate, quantities).
        failed: The resamples that gave none; the notes say why.
    """

    names: Sequence[str]
    estimate: Floats
    draws: Floats
    failed: int

    @property
    def se(self) -> Floats:
        """The standard deviation of the draws."""
        return np.asarray(self.draws.std(axis=0, ddof=1))

    def interval(self, level: float = 0.95) -> Floats:
        """(quantities, 2): percentile intervals; NaN if the resamples are too few for the level."""
        return percentile_interval(self.draws, level)

    def records(self) -> Sequence[Record]:
        table = np.column_stack([self.estimate, self.se, self.interval()]).tolist()
        keys = ("name", "estimate", "se", "lower", "upper")
        return [
            dict(zip(keys, [name, *row], strict=True))
            for name, row in zip(self.names, table, strict=True)
        ]

    def summary(self) -> Sequence[str | Grid]:
        title = f"Bootstrap of {len(self.draws):,} resamples, with 95% percentile intervals"
        return [Grid(self.records(), title)]


def resample(
    statistic: Callable[[np.random.Generator], Floats],
    names: Sequence[str],
    estimate: Floats,
    resamples: int,
    seed: int | None,
) -> Bootstrap:
    """A bootstrap: ``draws`` of a statistic whose value on the data itself is ``estimate``."""
    drawn = draws(statistic, resamples, seed, "A bootstrap")
    notes, count, needed = drawn.notes, len(drawn.values), fewest_resamples(0.95)
    if count < needed:
        notes += (text.too_few_resamples(count, needed),)
    failed = drawn.failures.total()
    return Bootstrap(names=names, estimate=estimate, draws=drawn.values, failed=failed, notes=notes)


def bootstrap(
    model: Model[Any],
    data: Any,
    rule: GivenRules | None = None,
    *,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: Any = None,
    time: str | ArrayLike | None = None,
    cliques: str | None = None,
    resamples: int = 1000,
    seed: int | None = 0,
) -> Bootstrap:
    """Refit to rows, or whole clusters, drawn with replacement. Arguments are those of ``fit``.

    A resample with no estimate is counted and reported, and the bootstrap goes on. A lattice has
    no independent rows, so its resamples are drawn from the fitted model. A ``time`` is refused,
    since rows in a series cannot be redrawn one by one; ``fit`` allows for it.
    """
    if isinstance(data, Partitions):
        raise InputError(
            "A bootstrap redraws from all the rows at once, so it does not run on a Dask cluster. "
            "Read the data here, without --scheduler."
        )
    data = data.compute() if is_dask(data) else data
    model, placed = checked_pair(model, rule, cliques)
    weighting = Weighting(weight, frequency, cluster, time=time)
    first = model.problem(data, placed, weighting)
    names = list(first.names)  # Solving may drop a parameter that is at its limit.
    on_the_rows = tuple(first.notes)
    whole = solved(first, model, placed, None)
    draw, near = model.resampler(data, weighting, whole), first.parameters(whole)

    def refit(rng: np.random.Generator) -> Floats:
        sample, redrawn = draw(rng)
        problem = model.problem(sample, placed, redrawn)
        if list(problem.names) != names:
            raise EstimateError("A category does not occur in the resample.")
        problem.near = near
        return problem.solve().estimate

    drawn = resample(refit, whole.names, whole.estimate, resamples, seed)
    drawn = replace(drawn, notes=(*on_the_rows, *drawn.notes))
    if cluster is None or not drawn.failed:
        return drawn
    # A term of one cluster fails without that cluster, and hardly varies with it.
    df = solved(model.problem(data, placed, weighting), model, placed, "jackknife").df
    if df is None or not (lost := np.isnan(df)).any():
        return drawn
    note = text.rest_on_one_unit([whole.names[i] for i in np.flatnonzero(lost)])
    return replace(drawn, draws=np.where(lost, np.nan, drawn.draws), notes=(*drawn.notes, note))
