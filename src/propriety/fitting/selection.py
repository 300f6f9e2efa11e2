"""Choosing between fitted models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Record, Result, result
from propriety.data.rows import Rows, Weighting
from propriety.fitting.cliques import sum_by
from propriety.fitting.problem import Rules
from propriety.fitting.result import Fit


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
    rule: Rules | None = None,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: str | Sequence[str] | ArrayLike | None = None,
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
        cluster: Groups of held-out rows that may depend on each other.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Give two or more fits by name, as in {"small": a, "large": b}.')
    if held_out is None and any(x is not None for x in (rule, weight, frequency, cluster)):
        raise InputError("rule, weight, frequency and cluster describe held-out data: give some.")
    if rule is None and len(rules := dict.fromkeys(fit.rule_name for fit in fits.values())) > 1:
        raise InputError(
            f"Scores under {listing(rules)} are on different scales. Give held-out data, and one "
            "rule= to score it."
        )
    (first, one), *others = fits.items()
    for name, fit in others:
        if not one.same_scale(fit, rule):
            raise InputError(
                f"The scores of {first} and {name} are on different scales: their rules, cliques "
                "or cliques' weights differ. Give held-out data, and one rule= from "
                "pr.local.additive to score it."
            )
    if held_out is None:
        return _by_criterion(fits)
    return _by_held_out(fits, held_out, rule, Weighting(weight, frequency, cluster))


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
    share = used.mass / (used.mass.sum() or 1.0)
    means = share @ scores
    order = np.argsort(means, kind="stable").tolist()
    with np.errstate(invalid="ignore"):  # An infinite score has no standard error.
        differences = means - means[order[0]]
        parts = share[:, None] * (scores - scores[:, order[:1]] - differences)
    if used.cluster is None:
        units, parts = used.count, parts / np.sqrt(used.frequency)[:, None]
    else:
        names, index = np.unique(used.cluster, return_inverse=True)
        units, parts = len(names), sum_by(index, parts, len(names))
    if units < 2:
        raise InputError("Fewer than two held-out rows or clusters can be scored by every model.")
    errors = np.linalg.norm(parts, axis=0) * np.sqrt(units / (units - 1))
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
