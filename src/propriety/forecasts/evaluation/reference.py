"""What a score is measured against: forecasting the base rates, and the rule's own range."""

from __future__ import annotations

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats, Ints
from propriety.forecasts.evaluation.cells import Cells
from propriety.rules.base import Rule

_CHUNK = 2**18


def base_rate_scores(cells: Cells, stratum: Ints, rule: Rule, counts: bool) -> Floats:
    """Each cell's score for forecasting the outcomes' frequencies in its stratum.

    Counts are forecast as they occurred. NaN if the rule cannot score such a forecast, and
    under the log score: there, having seen each rare count would beat even the true forecast.
    """
    (outcome, values), weight = cells.roles["outcome"], cells.weights()
    if counts and rule._formula in (None, "log"):
        return np.full(len(cells), np.nan)
    width = max(len(values), 3 if counts else 2)  # Counts take the Brier score of many outcomes.
    order = np.argsort(stratum, kind="stable")
    starts, scores = stratum[order].searchsorted(np.arange(stratum.max() + 2)), np.empty(len(cells))

    def fill(strata: slice) -> None:
        at = order[starts[strata.start] : starts[strata.stop]]
        place = (stratum[at] - strata.start) * width + outcome[at]
        rates = np.bincount(place, weight[at], (strata.stop - strata.start) * width)
        rates = rates.reshape(-1, width)
        with np.errstate(all="ignore"):
            rates = np.nan_to_num(rates / rates.sum(axis=1, keepdims=True), nan=1 / width)
            ranked = counts and rule._formula == "rps"
            losses = _ranked_on_counts(rates, values) if ranked else rule._losses(rates)
        scores[at] = losses.ravel()[place]

    parallel_map(fill, chunks(len(starts) - 1, max(_CHUNK // width, 1)))
    return np.where(weight > 0, scores, 0.0)


def _ranked_on_counts(rates: Floats, values: Ints) -> Floats:
    """Σ (F(k) - [y ≤ k])² over all counts k, where F steps only at these values."""
    gaps = np.zeros(rates.shape[1])
    gaps[: len(values) - 1] = np.diff(values)
    below = rates.cumsum(axis=1)
    under, over = gaps * below**2, gaps * (1 - below) ** 2
    return np.asarray(under.cumsum(axis=1) - under + over[:, ::-1].cumsum(axis=1)[:, ::-1])


def score_range(rule: Rule, outcomes: int) -> tuple[float, float]:
    """The least and the greatest score that the rule can give, as far as that is known.

    A proper rule gives its least to a forecast that is certain and right. With two outcomes, and
    for the named rules, it gives its greatest to one that is certain and wrong.
    """
    if not outcomes or not rule.proper:
        return (0.0 if rule._formula else -np.inf), np.inf
    certain = np.eye(1 if rule._formula else outcomes, outcomes)
    with np.errstate(all="ignore"):
        losses = rule._losses(certain)
    least, most = float(losses.min()), float(losses.max())
    known = (outcomes == 2 or rule._formula) and not np.isnan(most)
    return -np.inf if np.isnan(least) else least, most if known else np.inf


def surprises(rule: Rule, rates: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The best and the worst score that samples of these sizes might well have failed to show.

    They are those of a forecast that leaves a chance of 1/(n + 2) to all but the usual outcome.
    """
    distinct, place = np.unique(np.round(sizes), return_inverse=True)
    doubt = 1 / (distinct[:, None] + 2)
    usual = np.arange(len(rates)) == rates.argmax()
    with np.errstate(all="ignore"):
        losses = rule._losses(np.where(usual, 1 - doubt, doubt / (len(rates) - 1)))
    return losses.min(axis=1)[place], losses.max(axis=1)[place]
