"""The one clique that holds every count. Under the log rule its score is minus the log-likelihood.

A row's clique has no end, so it is cut where a bound on the weight beyond is lost in rounding.
The log-weights are running sums of the family's log ratios, and so are their derivatives, which
serves any family with any number of predictors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.threads import chunks
from propriety._base.types import Bools, Floats, Ints
from propriety.fitting.cliques import Cliques
from propriety.local.additive_rule import AdditiveRule
from propriety.local.pair_rule import PairRule
from propriety.models.counts.families import Family, Predictors
from propriety.models.counts.summed import NEGLIGIBLE, log_tail, running_sums, widest_sum
from propriety.rules.base import NOT_ASKED, Derivatives, Rule
from propriety.rules.categorical import Log, log

_CELLS = 2**17
_UNDERFLOW = -700.0
_FIRST_WIDTH = 40  # Enough for Poisson means up to 6.


class Likelihood(Log):
    """The log rule as the default of count models, which places it on all counts at once."""


class Window(NamedTuple):
    """The counts that matter to some rows: m cliques of K counts, with E predictors.

    Attributes:
        rows: (m,) Which rows these are.
        outcome: (m,) The place of each observed count in its clique.
        log_weights: (m, K), with derivatives (m, K, E) and (m, K, E, E) in the predictors.
        scored: The rule's score (m,) and its gradient (m, K) in the log-weights.
    """

    rows: Ints
    outcome: Ints
    log_weights: Derivatives
    scored: Derivatives


@dataclass(frozen=True)
class WholeClique:
    """A rule on all the counts from ``lowest`` to ``highest``, but those in ``without``."""

    rule: Rule
    lowest: int = 0
    highest: int | None = None
    without: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.rule.outcomes not in (None, 2):
            raise InputError(
                f"{self.rule.name} scores {self.rule.outcomes} outcomes, and counts have no fixed "
                "number. Use log, brier, spherical or rps."
            )

    @classmethod
    def of(cls, rule: Rule) -> WholeClique:
        """A rule on all counts, or the rule of a ``pair`` on the counts that the pair keeps."""
        if not isinstance(rule, AdditiveRule):
            return cls(log if isinstance(rule, Likelihood) else rule)
        plain = isinstance(rule, PairRule) and (rule.a, rule.edges, rule.weight) == (1, None, None)
        if plain and isinstance(rule, PairRule) and isinstance(rule.rule, Rule):
            return cls(cls.of(rule.rule).rule, rule.lowest, rule.highest, rule.without)
        raise InputError(
            f"The clique of all counts has no edges to weight or choose, so it cannot take "
            f"{rule.name}. It takes one rule, and can leave counts out by lowest, highest and "
            "without."
        )

    @property
    def name(self) -> str:
        """The rule, and the counts that it keeps if it leaves some out."""
        upper = "up" if self.highest is None else f"to {self.highest}"
        limits = [f"counts from {self.lowest} {upper}"] * bool(self.lowest or self.highest)
        limits += [f"without {listing(self.without)}"] if self.without else []
        return self.rule.name + (f" ({', '.join(limits)})" if limits else "")

    def under_log(self) -> WholeClique:
        """The log rule on the same counts."""
        return replace(self, rule=log)

    def holds(self, counts: Floats) -> Bools:
        """Which of these counts are in the clique."""
        inside = (counts >= self.lowest) & (counts <= self._top)
        return np.asarray(inside & ~np.isin(counts, self.without) if self.without else inside)

    def neighbours(self, y: Floats, trials: Floats) -> Bools:
        """(2, rows): whether each count shares the clique with a larger one, and with a smaller."""
        smallest = min(
            set(range(self.lowest, self.lowest + len(self.without) + 1)) - {*self.without}
        )
        return np.array([y < np.minimum(trials, self._top), y > smallest]) & self.holds(y)

    @property
    def _top(self) -> float:
        return math.inf if self.highest is None else self.highest

    def scores(self, family: Family, y: Floats, at: Predictors, order: int) -> Derivatives:
        """Each row's score, with derivatives (E, rows) and (E, E, rows) in its E predictors.

        A row whose distribution is too wide to sum scores infinity, so that a solver steps back.
        """
        if self.rule == log and self.highest is None and not self.without:
            known = family.likelihood(y, at, self.lowest, order)
            if known is not None:
                return known
        size = at.values.shape[1]
        found = Derivatives(*(np.full((*[size] * k, len(y)), np.inf) for k in range(3)))
        for window in self.windows(family, y, at, order):
            rows, (_, jacobian, second) = window.rows, window.log_weights
            found.score[rows], gradient, _ = window.scored
            if order > 0:
                found.gradient[:, rows] = np.einsum("mk,mke->em", gradient, jacobian)
            if order > 1:
                clique = Cliques(self.rule, window.outcome, window.log_weights.score, jacobian)
                hessian = jacobian.mT @ clique.expanded()[1].times(jacobian)
                if not family.linear:
                    hessian += np.einsum("mk,mkef->mef", gradient, second)
                found.hessian[:, :, rows] = (hessian + hessian.mT).T / 2
        return found

    def windows(self, family: Family, y: Floats, at: Predictors, order: int) -> Iterator[Window]:
        """Every row's clique, doubled in width until the counts beyond it add nothing."""
        # A binary rule is summed over the pairs that hold the count, however unlikely the other.
        first = np.zeros(len(y)) if self.rule.outcomes == 2 else family.first_count(at)
        first = np.maximum(np.fmin(first, y), self.lowest)
        available = np.minimum(at.trials, self._top) - first + 1
        if self.without:  # Rows then share a first count, so that one mask serves them all.
            first, available = np.full(len(y), self.lowest), available + first - self.lowest
        summable = np.isfinite(available) | ~family.improper(at)
        waiting, width, widest = np.flatnonzero(summable), _FIRST_WIDTH // 2, widest_sum(y)
        while len(waiting) and (width := 2 * width) <= widest:
            ready = y[waiting] - first[waiting] < width
            widths, unfinished = np.minimum(available[waiting], width), [waiting[~ready]]
            for each in np.unique(widths[ready]).astype(int).tolist():
                alike = waiting[ready & (widths == each)]
                for part in chunks(len(alike), max(_CELLS // each, 1)):
                    rows = alike[part]
                    counts, ended = first[rows, None] + np.arange(each), available[rows] == each
                    window, done = self._window(family, y, at, rows, counts, ended, order)
                    unfinished.append(rows[~done])
                    if done.any():
                        yield window
            waiting = np.concatenate(unfinished)

    def _window(
        self,
        family: Family,
        y: Floats,
        at: Predictors,
        rows: Ints,
        counts: Floats,
        ended: Bools,
        order: int,
    ) -> tuple[Window, Bools]:
        """The cliques of those rows for which these counts are enough, and which rows they are."""
        m, width = counts.shape
        with np.errstate(divide="ignore"):  # The ratio beyond the largest possible count is 0.
            t = family.log_ratio(counts.ravel(), at.take(np.repeat(rows, width)), order)
        ratios = t.score.reshape(m, width)
        used = self.holds(counts[0]) if self.without else slice(None)
        logs = running_sums(ratios)
        tail = log_tail(logs, ratios, logs[:, used].max(axis=1, initial=-np.inf))
        done = ended | (tail < NEGLIGIBLE)
        outcome = (counts[done][:, used] < y[rows[done], None]).sum(axis=1)
        logs = logs[done][:, used]
        scored = self.rule._from_log_weights(outcome, logs, 1) if done.any() else None
        if scored is None:
            return Window(rows[done], outcome, Derivatives(logs), Derivatives(logs)), done
        # Some rules read a count more than in proportion to its weight, and need a longer tail.
        size = np.abs(scored.gradient)
        enough = ended[done] | ~(size[:, -1] > 1e-15 * np.maximum(size.max(axis=1), 1.0))
        if (tail[done][~enough] < _UNDERFLOW).any() and (outcome[~enough] < width // 4).all():
            raise InputError(
                f"The {self.rule.name} score has no finite sum over all counts. Use log, brier, "
                "spherical or rps, or fit it on pairs of counts."
            )
        done[done] = enough
        wanted = 1 + min(order, 1 if family.linear else 2)
        sums = [
            running_sums(part.reshape(m, width, *part.shape[1:])[done])[:, used]
            for part in t[1:wanted]
        ]
        # A shift of all a clique's log-weights changes no score, and this one avoids cancellation.
        top = (np.arange(done.sum()), logs[enough].argmax(axis=1))
        sums = [part - part[top][:, None] for part in sums]
        scored = Derivatives(scored.score[enough], scored.gradient[enough], NOT_ASKED)
        return Window(rows[done], outcome[enough], Derivatives(logs[enough], *sums), scored), done
