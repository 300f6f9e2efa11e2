"""Choosing between fitted models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Record, Result, result
from propriety.data.rows import Rows, Weighting
from propriety.fitting.cliques import spread
from propriety.fitting.problem import GivenRules, Rules, as_rules
from propriety.fitting.result import Fit
from propriety.fitting.units import Grouping


@result
class Ranking(Result):
    """Fitted models, best first.

    Attributes:
        rows: For each model, its figure and its ``difference`` from the best one's.
        method: What the figures are.
    """

    rows: Sequence[Record]
    method: str

    @property
    def best(self) -> str:
        """The name of the model with the lowest figure."""
        return str(self.rows[0]["model"])

    def records(self) -> Sequence[Record]:
        return self.rows

    def summary(self) -> Sequence[str | Grid]:
        return [f"{self.best} has the lowest {self.method}.", Grid(self.rows)]


def compare_fits(
    fits: Mapping[str, Fit],
    held_out: Any = None,
    *,
    rule: GivenRules | None = None,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: Any = None,
    time: str | ArrayLike | None = None,
) -> Ranking:
    """Rank models of the same observations, by held-out score or by information criterion.

    Scores are comparable only between models that place the rule on the same cliques.

    Args:
        fits: The models, by name.
        held_out: Data that none was fitted to, a row an observation. Each model's mean score on
            the rows that all can score is reported, with the standard error of its difference
            from the best. Without it, models are ranked by objective plus trace(H⁻¹J), which
            needs them all fitted under one rule to the same rows.
        rule: The rule that scores ``held_out``, if the fits' own rules differ.
        weight: The importance of each held-out row, as in ``fit``.
        frequency: How many rows each stands for.
        cluster: Groups of held-out rows that may depend on each other, in one way or several.
        time: When each was observed, if rows close in time may depend on each other.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Give two or more fits by name, as in {"small": a, "large": b}.')
    rule = None if rule is None else as_rules(rule)
    weighting = Weighting(weight, frequency, cluster, time=time)
    if held_out is None and not (rule is None and weighting.plain):
        raise InputError(
            "rule, weight, frequency, cluster and time describe held-out data: give some."
        )
    if rule is None and len(rules := dict.fromkeys(fit.rule_name for fit in fits.values())) > 1:
        raise InputError(
            f"Scores under {listing(rules)} are on different scales. Give held-out data, and one "
            "rule= to score it."
        )
    (first, one), *others = fits.items()
    for name, fit in others:
        if one.responses and fit.responses and set(one.responses) != set(fit.responses):
            raise InputError(
                f"Scores of different variables cannot be compared: {first} models "
                f"{listing(one.responses)}, and {name} models {listing(fit.responses)}."
            )
        if not one.same_scale(fit, rule):
            raise InputError(
                f"The scores of {first} and {name} are on different scales: their rules, cliques "
                "or cliques' weights differ. Fit both on the same cliques or, for models of your "
                "own, give held-out data and one rule= from pr.local.additive to score it."
            )
    if held_out is None:
        return _by_criterion(fits)
    return _by_held_out(fits, held_out, rule, weighting)


def _by_criterion(fits: Mapping[str, Fit]) -> Ranking:
    if len({fit.n for fit in fits.values()}) > 1:
        sizes = listing(f"{name} used {fit.n:,}" for name, fit in fits.items())
        raise InputError(f"The criterion compares fits to the same rows, but {sizes}.")
    (first, one), *others = fits.items()
    if unlike := [name for name, fit in others if not one.same_rows(fit)]:
        raise InputError(
            f"The criterion compares fits to the same rows, but the data or weights of "
            f"{listing(unlike)} are not those of {first}."
        )
    if lacking := [name for name, fit in fits.items() if fit.optimism is None]:
        raise InputError(
            f"There is no information criterion for {listing(lacking)}: it needs a fit with no "
            "penalty, and with standard errors that are not resampled. Give held-out data instead."
        )
    if lone := [name for name, fit in fits.items() if fit.df is not None and any(np.isnan(fit.df))]:
        raise InputError(
            f"The criterion would favour {listing(lone)}, as it cannot charge for a term that fits "
            "one cluster or time exactly. Give held-out data instead."
        )
    if len({fit.rank for fit in fits.values()} - {None}) > 1:
        raise InputError(
            "The criterion depends on the clusters and times that are declared, and those of "
            f"{listing(fits)} differ. Fit every model with the same cluster= and time=."
        )
    ranked = sorted(fits.items(), key=lambda item: item[1].information_criterion)
    rows = [
        {
            "model": name,
            "objective": fit.objective,
            "optimism": fit.optimism,
            "criterion": fit.information_criterion,
            "difference": fit.information_criterion - ranked[0][1].information_criterion,
        }
        for name, fit in ranked
    ]
    return Ranking(rows=rows, method="information criterion")


def _by_held_out(
    fits: Mapping[str, Fit], data: Any, rule: Rules | None, weighting: Weighting
) -> Ranking:
    scores = np.column_stack([np.ravel(fit.score(data, rule)) for fit in fits.values()])
    model = next(iter(fits.values())).model
    every = Rows.plain(len(scores)) if weighting.plain else model.rows(data, weighting)
    shared = ~np.isnan(scores).any(axis=1) & (every.mass > 0)
    scores, used = scores[shared], every.take(shared)
    if used.count < 2:
        raise InputError("Fewer than two held-out rows can be scored by every model.")
    means = np.average(scores, axis=0, weights=used.mass)
    order = np.argsort(means, kind="stable").tolist()
    with np.errstate(invalid="ignore"):
        differences = means - means[order[0]]
        influences = (scores - scores[:, order[:1]] - differences) / used.mass.sum()
    finite = np.isfinite(influences).all(axis=0)  # An infinite score has no standard error.
    influences, grouping = np.where(finite, influences, 0.0), Grouping.of_rows(used)
    ungrouped = spread(used, influences) * used.count / (used.count - 1)
    variances = np.diag(grouping.covariance(grouping.sums(used, influences, ungrouped)))
    errors = np.where(finite, np.sqrt(variances), np.nan)
    rows = [
        {
            "model": list(fits)[i],
            "score": float(means[i]),
            "difference": float(differences[i]),
            "se": float(errors[i]),
        }
        for i in order
    ]
    dropped = every.count - used.count
    notes = (f"Dropped {plural(dropped, 'row')} that a model cannot score.",) if dropped else ()
    return Ranking(rows=rows, method=f"mean score on {used.count:,} held-out rows", notes=notes)
