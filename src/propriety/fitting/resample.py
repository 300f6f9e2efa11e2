"""The bootstrap, as refits with redrawn frequencies."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, ProprietyError
from propriety._base.progress import progress
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.data.rows import Weighting
from propriety.fitting.estimate import fit_weighted
from propriety.fitting.objective import Model, Rules
from propriety.fitting.result import tail

MOST_RESAMPLES = 100_000


def percentile_interval(draws: Floats, level: float) -> Floats:
    """The two ends, along a last axis, of the middle of draws that run along the first."""
    return np.asarray(np.quantile(draws, [tail(level), 1 - tail(level)], axis=0).T)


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
        """(quantities, 2): percentile intervals."""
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
    """Call ``statistic`` with a generator for each resample, counting those with no estimate."""
    if not 2 <= resamples <= MOST_RESAMPLES:
        raise InputError(f"A bootstrap takes 2 to {MOST_RESAMPLES:,} resamples, not {resamples}.")
    draws, failures = [], Counter[str]()
    with progress("Resampling") as advance:
        for done, rng in enumerate(np.random.default_rng(seed).spawn(resamples), start=1):
            try:
                draws.append(statistic(rng))
            except ProprietyError as error:
                failures[str(error)] += 1
            advance(done / resamples)
    failed = failures.total()
    notes = tuple(
        f"{failed:,} of {resamples:,} resamples gave no estimate and are left out, which makes "
        f"the intervals too narrow. Most often: {reason}"
        for reason, _ in failures.most_common(1)
    )
    if len(draws) < 2:
        raise EstimateError(notes[0])
    return Bootstrap(
        names=names, estimate=estimate, draws=np.array(draws), failed=failed, notes=notes
    )


def bootstrap(
    model: Model[Any],
    data: Any,
    rule: Rules | None = None,
    *,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: str | Sequence[str] | ArrayLike | None = None,
    resamples: int = 1000,
    seed: int | None = None,
) -> Bootstrap:
    """Refit to rows, or whole clusters, drawn with replacement. Arguments are those of ``fit``.

    A resample with no estimate is counted and reported, and the bootstrap goes on. A lattice has
    no independent rows, so its resamples are drawn from the fitted model.
    """
    weighting = Weighting(weight, frequency, cluster)
    whole = fit_weighted(model, data, rule, weighting, False)
    draw = model.resampler(data, weighting, whole)

    def refit(rng: np.random.Generator) -> Floats:
        sample, redrawn = draw(rng)
        again = fit_weighted(model, sample, rule, redrawn, False)
        if list(again.names) != list(whole.names):
            raise EstimateError("A category does not occur in the resample.")
        return np.asarray(again.estimate)

    return resample(refit, whole.names, whole.estimate, resamples, seed)
