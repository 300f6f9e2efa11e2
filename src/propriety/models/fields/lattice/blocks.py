"""The joint distribution of a clique of several sites, given the sites around it.

The clique's K joint states x have log-weights ηᵀφ(x). The F statistics φ are each site's state and
each coupling's sum over the edges inside the clique. Only their coefficients η depend on the sites
around it, which are its Markov blanket.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Curvature, Totals
from propriety.models.fields.lattice.conditionals import Conditionals, Predictor
from propriety.models.fields.lattice.terms import CliqueTerms
from propriety.rules.base import NOT_ASKED, Rule
from propriety.rules.categorical import Log
from propriety.rules.simplex import softmax

_BATCH = 2**16  # Log-weights that stay in the processor's cache.
# The most log-weights that one step of the solver may compute: each takes about a minute.
_MOST_UNDER_LOG, _MOST_OTHERWISE = 2**32, 2**29


def statistics(inner: Floats, pair: Floats) -> Floats:
    """(F, K): φ at each joint state. With two states, the first needs no indicator."""
    couplings, sites, states = *inner.shape[:2], len(pair)
    counted = range(states)[states == 2 :]
    rows = sites * len(counted)
    require_memory(8.0 * (rows + couplings) * states**sites, f"A clique of {sites} sites")
    table = np.zeros((rows + couplings, *[states] * sites))
    along = np.indices([states] * sites, sparse=True)
    for row, (site, state) in enumerate((s, k) for s in range(sites) for k in counted):
        table[row] = along[site] == state
    for coupling, one, other in np.argwhere(np.triu(inner)):
        table[rows + coupling] += pair[along[one], along[other]]
    return table.reshape(len(table), -1)


@dataclass(frozen=True)
class NaturalParameters:
    """η for each of R blankets, at one value of the parameters.

    Attributes:
        values: (R, F)
        jacobian: (R, F, P)
        curvature: For the centred model: takes (R, F) multiples c, and gives the Hessian of Σ c·η.
    """

    values: Floats
    jacobian: Floats
    curvature: Callable[[Floats], Floats] | None


class JointConditionals(Block):
    """Cliques of several sites under any rule, by the general path."""

    def __init__(self, terms: CliqueTerms, rule: Rule, predictor: Predictor) -> None:
        super().__init__(Rows(np.ones(len(terms.count)), terms.count))
        self.terms, self.rule, self.predictor = terms, rule, predictor
        self.blankets = len(terms.given.neighbours) // terms.inner.shape[1]
        self.statistics = statistics(terms.inner, predictor.pair)

    def coefficients(self, theta: Floats) -> NaturalParameters:
        """Each site's own log-weights, followed by the couplings themselves."""
        log_weights, jacobian, curvature = self.predictor.at(theta)
        couplings, size = len(self.terms.inner), len(theta)
        direct = np.broadcast_to(np.eye(size)[-couplings:], (self.blankets, couplings, size))
        return NaturalParameters(
            np.hstack([log_weights.reshape(self.blankets, -1), direct @ theta]),
            np.hstack([jacobian.reshape(self.blankets, -1, size), direct]),
            curvature and (lambda multiples: curvature(multiples[:, :-couplings].ravel())),
        )

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        eta, table = self.coefficients(theta), self.statistics

        def curvature(blankets: Ints, multiples: Floats) -> Floats:
            assert eta.curvature is not None
            by_blanket = np.zeros(eta.values.shape)
            np.add.at(by_blanket, blankets, multiples @ table.T)
            return eta.curvature(by_blanket)

        for part in chunks(len(self.rows), max(1, _BATCH // table.shape[1])):
            blankets = self.terms.blanket[part]
            yield Cliques(
                self.rule,
                self.terms.outcome[part],
                eta.values[blankets] @ table,
                table.T @ eta.jacobian[blankets] if order else None,
                rows=np.arange(part.start, part.stop),
                curvature=eta.curvature and partial(curvature, blankets),
            )

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        # A clique has far more joint states than the model has parameters.
        slopes, seconds = [], []
        for term in super().curvatures(theta):
            slopes.append(np.einsum("mk,mkp->mp", term.slopes, term.design))
            seconds.append(term.design.mT @ term.times(term.design))
        yield _in_parameters(np.concatenate(slopes), np.concatenate(seconds))

    def gradients_at(self, outcomes: Ints, theta: Floats) -> Floats:
        """For data that are a single clique, the gradient had it been in each of these states."""
        terms = replace(
            self.terms, outcome=outcomes, count=np.ones(len(outcomes)), blanket=0 * outcomes
        )
        return type(self)(terms, self.rule, self.predictor).row_gradients(theta)

    def expected_variability(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """For data that are a single clique, the variance of the gradient under the model.

        It is summed over the joint states where they are few, and otherwise over 500 exact draws.
        """
        share = softmax(self.coefficients(theta).values[0] @ self.statistics)
        if len(share) > 2**12:
            share = rng.multinomial(500, share) / 500
        gradients = self.gradients_at(np.flatnonzero(share), theta)
        return np.asarray((gradients.T * share[share > 0]) @ gradients)


def _in_parameters(gradients: Floats, hessians: Floats) -> Curvature:
    identity = np.broadcast_to(np.eye(gradients.shape[1]), hessians.shape)
    return Curvature(identity, gradients, hessians)


@dataclass(frozen=True)
class _Moments:
    """By blanket: ln Z, the mean of φ, and the (P, P) covariance of the log-weight's gradient."""

    log_total: Floats
    mean: Floats
    information: Floats


class JointLikelihoods(JointConditionals):
    """The kernel for the log rule, whose score ln Z(η) - ηᵀφ(x) needs one sum for each blanket."""

    _latest: tuple[Floats, _Moments] | None = None  # Standard errors ask for the same ones again.

    @cached_property
    def _seen(self) -> tuple[Floats, Floats]:
        """For each blanket, the number of cliques and the sum of their statistics."""
        terms = self.terms
        sums = [
            np.bincount(terms.blanket, terms.count * row[terms.outcome], self.blankets)
            for row in self.statistics
        ]
        return np.asarray(
            np.bincount(terms.blanket, terms.count, self.blankets), float
        ), np.transpose(sums)

    def _moments(self, eta: NaturalParameters, order: int) -> _Moments:
        if (latest := self._latest) and np.array_equal(latest[0], eta.values):
            return latest[1]
        table, size = self.statistics, eta.jacobian.shape[2]
        found = _Moments(
            np.empty(self.blankets),
            np.empty(eta.values.shape),
            np.empty((self.blankets, size, size)) if order > 1 else NOT_ASKED,
        )

        def batch(blankets: slice) -> None:
            with np.errstate(all="ignore"):
                weights = eta.values[blankets] @ table
                top = weights.max(axis=1, keepdims=True)
                np.exp(np.subtract(weights, top, out=weights), out=weights)
                total = weights.sum(axis=1, keepdims=True)
                found.log_total[blankets] = (top + np.log(total))[:, 0]
                found.mean[blankets] = mean = weights @ table.T / total
                if order > 1:
                    jacobian = eta.jacobian[blankets].swapaxes(1, 2)
                    slopes = (jacobian.reshape(-1, len(table)) @ table).reshape(len(top), size, -1)
                    slopes -= jacobian @ mean[:, :, None]
                    slopes *= np.sqrt(weights, out=weights)[:, None]
                    products = np.vecdot(slopes[:, :, None], slopes[:, None])
                    found.information[blankets] = products / total[:, :, None]

        parallel_map(batch, chunks(self.blankets, max(1, _BATCH // table.shape[1])))
        if order > 1 and eta.curvature is None:
            self._latest = eta.values, found
        return found

    def totals(self, theta: Floats, order: int) -> Totals:
        eta, (count, seen) = self.coefficients(theta), self._seen
        moments = self._moments(eta, order)
        score = float((count * moments.log_total - np.vecdot(seen, eta.values)).sum())
        residuals = count[:, None] * moments.mean - seen
        gradient = np.tensordot(residuals, eta.jacobian) if order else NOT_ASKED
        if order < 2:
            return Totals(score, gradient, NOT_ASKED)
        hessian = np.tensordot(count, moments.information, 1)
        return Totals(score, gradient, hessian + (eta.curvature(residuals) if eta.curvature else 0))

    def row_gradients(self, theta: Floats) -> Floats:
        eta, terms = self.coefficients(theta), self.terms
        mean, table = self._moments(eta, 1).mean, self.statistics.T

        def batch(part: slice) -> Floats:
            blankets = terms.blanket[part]
            residuals = mean[blankets] - table[terms.outcome[part]]
            return np.asarray(np.einsum("mf,mfp->mp", residuals, eta.jacobian[blankets]))

        return np.concatenate(parallel_map(batch, chunks(len(terms.blanket), 2**12)))

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        information = self._moments(self.coefficients(theta), 2).information
        yield _in_parameters(self.row_gradients(theta), information[self.terms.blanket])

    def expected_variability(self, theta: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(self._moments(self.coefficients(theta), 2).information[0])


def block_of(terms: CliqueTerms, rule: Rule, coding: str, centred: bool) -> Block:
    """These terms under a rule, by the fastest path."""
    sites, (blankets, _, states) = terms.inner.shape[1], terms.given.neighbours.shape
    kernel = isinstance(rule, Log)
    sums = blankets // sites if kernel else len(terms.count)
    if sites > 1 and sums * states**sites > (_MOST_UNDER_LOG if kernel else _MOST_OTHERWISE):
        raise InputError(
            f"These cliques are too large for these data: each step of the fit would sum "
            f"{states**sites:,} joint states for each of {sums:,} different cliques. Choose "
            f"smaller cliques{'' if kernel else ', or the log rule'}."
        )
    kind = Conditionals if sites == 1 else JointLikelihoods if kernel else JointConditionals
    return kind(terms, rule, Predictor(terms.given, coding, centred))
