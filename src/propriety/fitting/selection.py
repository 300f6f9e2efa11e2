"""Choosing between fitted models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propriety._core.errors import InputError, listing, plural
from propriety._core.result import Grid, Record, Result, result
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
    fits: Mapping[str, Fit], held_out: Any = None, *, rule: Rules | None = None
) -> Ranking:
    """Rank models of the same observations, by held-out score or by information criterion.

    Scores are comparable only between models that place the rule on the same cliques.

    Args:
        fits: The models, by name.
        held_out: Data that none was fitted to, a row an observation. Each model's mean score on
            the rows that all can score is reported, with the standard error of its difference
            from the best, for independent rows. Without it, models are ranked by objective plus
            trace(H⁻¹J), which needs them all fitted under one rule to the same rows.
        rule: The rule that scores ``held_out``, if the fits' own rules differ.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Give two or more fits by name, as in {"small": a, "large": b}.')
    if rule is not None and held_out is None:
        raise InputError("rule= says how to score held-out data, and there is none.")
    if rule is None and len(rules := dict.fromkeys(fit.rule_name for fit in fits.values())) > 1:
        raise InputError(
            f"Scores under {listing(rules)} are on different scales. Give held-out data, and one "
            "rule= to score it."
        )
    return _by_criterion(fits) if held_out is None else _by_held_out(fits, held_out, rule)


def _by_criterion(fits: Mapping[str, Fit]) -> Ranking:
    if len({fit.n for fit in fits.values()}) > 1:
        sizes = listing(f"{name} used {fit.n:,}" for name, fit in fits.items())
        raise InputError(f"The criterion compares fits to the same rows, but {sizes}.")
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


def _by_held_out(fits: Mapping[str, Fit], data: Any, rule: Rules | None) -> Ranking:
    scores = np.array([np.ravel(fit.score(data, rule)) for fit in fits.values()])
    shared = ~np.isnan(scores).any(axis=0)
    scores = scores[:, shared]
    if scores.shape[1] < 2:
        raise InputError("Fewer than two held-out rows can be scored by every model.")
    order = np.argsort(scores.mean(axis=1), kind="stable").tolist()
    with np.errstate(invalid="ignore"):  # An infinite score has no standard error.
        gaps = scores - scores[order[0]]
        errors = gaps.std(axis=1, ddof=1) / np.sqrt(gaps.shape[1])
    rows = [
        {
            "model": list(fits)[i],
            "score": float(scores[i].mean()),
            "difference": float(gaps[i].mean()),
            "se": float(errors[i]),
        }
        for i in order
    ]
    dropped = int((~shared).sum())
    notes = (f"Dropped {plural(dropped, 'row')} that a model cannot score.",) if dropped else ()
    return Ranking(rows=rows, method=f"mean score on {shared.sum():,} held-out rows", notes=notes)
