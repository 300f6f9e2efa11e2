"""Sizes from overlapping lists: an Ising model whose all-zero point cannot be seen.

A history x has weight exp(θ·t(x)), where t holds the lists that it is on and the pairs of them that
interact. The unseen have weight 1 in a total of Z, so each unit seen stands for 1/(Z - 1) of them.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.types import Floats, Ints
from propriety.fitting.cliques import Totals
from propriety.fitting.dependence import dependence_of
from propriety.fitting.matrices import inverse
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Objective
from propriety.fitting.solvers.newton import NoMinimumError
from propriety.fitting.student import critical_value
from propriety.models.counts.frequencies import tally
from propriety.models.fields.pairwise import Features, PairwiseField
from propriety.population import text
from propriety.population.heterogeneity import SIGNIFICANCE
from propriety.population.histories import Histories
from propriety.population.intervals import profile
from propriety.population.result import Estimate, Population, Size
from propriety.rules.simplex import logistic, softplus

Pairs = Sequence[tuple[int, int]]

MOST_INTERACTING = 12  # The histories of the lists that interact are summed one by one.
_MOST_SEARCHED = 10  # Up to so many lists, each pair that was left out is tried in turn.
_SHOWN = 20


class ListModel(Objective):
    """Minus the log-likelihood of the histories seen, given that each is on some list.

    If ``unseen`` is set, it is instead that of all histories, with so many on no list. A pair of
    interacting lists that share no unit has a coupling of minus infinity: it gets no parameter, and
    the histories that hold both are left out of Z.
    """

    unseen: float | None = None

    def __init__(self, histories: Histories, pairs: Pairs = (), *, equal: bool = False) -> None:
        codes, lists, count = histories.codes, histories.names, len(histories.names)
        self.apart = [pair for pair in pairs if not codes[:, pair].all(axis=1).any()]
        joined = [pair for pair in pairs if pair not in self.apart]
        self.names = ["every list"] if equal else list(lists)
        self.names += [f"{lists[i]}:{lists[j]}" for i, j in joined]
        # The log-weight is linear in θ, so a statistic is the log-weight at a unit vector.
        features, on, apart = Features.of([2] * count), np.eye(count), np.zeros((count, count))
        singly = on.sum(axis=0, keepdims=True) if equal else on
        self.fields = [PairwiseField(features, np.outer(own, [0, 1]), apart) for own in singly]
        for i, j in joined:
            coupling = np.outer(on[i], on[j])
            self.fields.append(PairwiseField(features, np.zeros((count, 2)), coupling + coupling.T))
        self.seen, self.n = self._statistics(codes), float(histories.frequency.sum())
        self.sums, self.start = histories.frequency @ self.seen, np.zeros(len(self.names))

        # Z is a product: a factor 1 + exp(η) for each list that is alone, and one sum for the rest.
        tied = sorted({place for pair in pairs for place in pair})
        self.alone = self._statistics(np.delete(on, tied, axis=0).astype(np.intp))
        points = np.zeros((2 ** len(tied) - 1, count), np.intp)
        points[:, tied] = np.arange(1, len(points) + 1)[:, None] >> np.arange(len(tied)) & 1
        for pair in self.apart:
            points = points[~points[:, pair].all(axis=1)]
        self.together = self._statistics(points)
        self.cells = (len(points) + 1) * 2 ** len(self.alone) - 1

    def _statistics(self, codes: Ints) -> Floats:
        return np.column_stack([field.log_weight(codes) for field in self.fields])

    def moments(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """log Z, and the mean and covariance of t over all histories."""
        eta, logs = self.alone @ theta, self.together @ theta
        joint = float(np.logaddexp.reduce(logs, initial=0.0))
        (p, q), chances = logistic(eta), np.exp(logs - joint)
        mean = chances @ self.together
        centred = self.together - mean
        spread = (centred.T * chances) @ centred + math.exp(-joint) * np.outer(mean, mean)
        spread += (self.alone.T * (p * q)) @ self.alone
        return joint + float(softplus(eta).sum()), mean + p @ self.alone, spread

    def totals(self, theta: Floats, order: int) -> Totals:
        log_total, mean, spread = self.moments(theta)
        units = self.n + (self.unseen or 0.0)
        if self.unseen is None:
            with np.errstate(all="ignore"):
                r = 1 / np.expm1(log_total)
                spread = (1 + r) * (spread - r * np.outer(mean, mean))
                log_total, mean = log_total - np.log1p(r), (1 + r) * mean
        score = float(units * log_total - self.sums @ theta)
        return Totals(score, units * mean - self.sums, units * spread)

    def complete(self, unseen: float, near: Floats) -> float:
        """The greatest log-likelihood of all histories, were there so many unseen."""
        twin = copy.copy(self)
        twin.unseen = max(unseen, 1e-6)  # With none at all, the maximum can lie at infinity.
        return -minimise(twin, near).objective


def size_from_lists(histories: Histories, pairs: Pairs, level: float) -> Population:
    """Equal lists, independent lists and any chosen interactions, side by side."""
    if len({place for pair in pairs for place in pair}) > MOST_INTERACTING:
        raise InputError(f"At most {MOST_INTERACTING} lists can take part in interactions.")
    codes, lists, n = histories.codes, histories.names, round(histories.frequency.sum())
    if codes.sum(axis=1).max() < 2:
        raise EstimateError(text.never_overlap(n))
    models = {"equal": ListModel(histories, equal=True), "independent": ListModel(histories)}
    models |= {"interactions": ListModel(histories, pairs)} if pairs else {}
    named = [f"{lists[i]}:{lists[j]}" for i, j in pairs]
    estimates = [
        _estimate(
            Estimate(method=name, assumes=text.lists_assume(name, named)), x, histories, level
        )
        for name, x in models.items()
    ]
    if all(each.size is None for each in estimates):
        raise EstimateError(estimates[0].reason)
    equal, independent = estimates[:2]
    # If one list holds every unit, only equal lists have an estimate, and they may be refuted.
    refuted = equal.p_value is not None and equal.p_value < SIGNIFICANCE
    if refuted and independent.size is None and codes.all(axis=0).any():
        raise EstimateError(independent.reason)
    notes = list(histories.account.notes("unit"))
    if pairs and (apart := models["interactions"].apart):
        notes.append(text.apart([f"{lists[i]}:{lists[j]}" for i, j in apart]))
    return Population(
        observed=n,
        dropped=histories.account.dropped,
        frequencies=tally(codes.sum(axis=1).astype(float), histories.frequency),
        estimates=tuple(estimates),
        heterogeneity=None,
        covariates=(),
        interval="profile",
        level=level,
        variance="likelihood",
        lists=lists,
        histories=np.column_stack([codes, histories.frequency])[:_SHOWN],
        missing_interaction=_missing_interaction(histories, pairs),
        notes=tuple(notes),
    )


def _estimate(blank: Estimate, model: ListModel, histories: Histories, level: float) -> Estimate:
    """With u = n/(Z - 1) unseen, the variance is u + u²(1/n + m'H⁻¹m), where m is t's mean."""
    from scipy.special import chdtrc, gammaln

    try:
        solution = minimise(model)
    except NoMinimumError as error:
        return replace(blank, reason=text.no_list_estimate(histories, error.parameters))
    theta, f, n = solution.estimate, histories.frequency, model.n
    at = model.totals(theta, 2)
    bread, mean = inverse(at.hessian), model.sums / n
    log_total = model.moments(theta)[0]
    unseen = n * math.exp(-log_total) / -math.expm1(-log_total)
    effect, critical = _design_effect(histories, (model.seen - mean) @ bread @ mean, level)
    se = math.sqrt(effect * (unseen + unseen**2 * (1 / n + mean @ bread @ mean)))
    size = Size(round(n), n + unseen, se, math.nan, math.nan)
    size = profile(size, lambda u: model.complete(u, theta), critical * math.sqrt(effect))

    # The deviance and AIC are those of the Poisson log-linear model, which has an intercept too.
    logs = math.log(n + unseen) - log_total + model.seen @ theta
    deviance, df = max(2 * float(f @ (np.log(f) - logs)), 0.0), model.cells - len(theta) - 1
    testable = df > 0 and n >= 5 * model.cells  # Or else the deviance is far from chi-squared.
    errors = np.sqrt(effect * np.diag(bread)).tolist()
    return replace(
        blank,
        size=size.size,
        se=se,
        lower=size.lower,
        upper=size.upper,
        interval="profile",
        deviance=deviance if df else 0.0,
        df=df,
        aic=2 * float(n - f @ logs + gammaln(f + 1).sum() + len(theta) + 1),
        p_value=float(chdtrc(df, deviance / effect)) if testable else None,
        coefficients=dict(zip(model.names, zip(theta.tolist(), errors, strict=True), strict=True)),
        sketch=np.exp(logs[:_SHOWN]),
    )


def _design_effect(histories: Histories, influence: Floats, level: float) -> tuple[float, float]:
    """How many times larger clusters make the variance of the fitted size; and a critical value."""
    rows, own = histories.rows, influence[histories.kind]
    if rows.cluster is None:
        return 1.0, float(critical_value(level))
    dependence = dependence_of(rows, rows.mass / rows.mass.sum())
    effect = dependence.variance(rows.mass * own) / max(float(rows.mass @ own**2), 1e-300)
    return max(effect, 1.0), dependence.critical((1 - level) / 2)


def _missing_interaction(histories: Histories, pairs: Pairs) -> tuple[str, float] | None:
    """The pair whose interaction would improve the fit most, if beyond chance, and its p-value.

    Each likelihood ratio has one degree of freedom, and the p-value has Bonferroni's correction.
    """
    lists = histories.names
    others = [pair for pair in combinations(range(len(lists)), 2) if pair not in pairs]
    if not others or not 3 <= len(lists) <= _MOST_SEARCHED:
        return None

    def least(given: Pairs) -> float:
        try:
            return minimise(ListModel(histories, given)).objective
        except NoMinimumError:
            return math.nan

    gains = np.nan_to_num(least(pairs) - np.array([least([*pairs, pair]) for pair in others]))
    pair = others[int(gains.argmax())]
    share, both = histories.frequency / histories.frequency.sum(), histories.codes[:, pair]
    product = (both - share @ both).prod(axis=1)
    effect, _ = _design_effect(histories, product - share @ product, 1 - SIGNIFICANCE)
    p_value = len(others) * math.erfc(math.sqrt(max(gains.max(), 0.0) / effect))
    return (":".join(lists[i] for i in pair), p_value) if p_value < SIGNIFICANCE else None
