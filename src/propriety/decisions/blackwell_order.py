"""Whether one experiment is at least as valuable as another in every decision, with a proof.

One linear program finds the garbling of the first that comes nearest to the second. If that
misses, its dual is a table of utilities under which the second is worth more. Either proof is
checked against the likelihoods, so no verdict rests on the solver's word.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._core.errors import EstimateError
from propriety._core.machine import require_memory
from propriety._core.result import Grid, Record, Result, result
from propriety._core.types import Floats, Ints
from propriety.decisions.experiments import Experiment, Prior, value
from propriety.rules.base import Rule
from propriety.rules.binary import threshold
from propriety.rules.tables import from_decision

# Experiments that differ by less than this, in probability, count as the same.
_TOLERANCE = 1e-8
_MOST_COEFFICIENTS = 400_000
_MOST_SECONDS = 60
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Proof:
    """Why one experiment is, or is not, at least as valuable as another under every proper rule.

    Attributes:
        garbling: If it is, the chance of turning each of its signals (rows) into each of the
            other's (columns), so that ``likelihood @ garbling`` is the other's likelihood.
        loss: If it is not, a decision, by action and state, in which the other is worth more.
        rule: That decision as a rule; for two states, a single threshold.
        values: What this experiment and the other are worth under that rule and the prior.
    """

    garbling: Floats | None = None
    loss: Floats | None = None
    rule: Rule | None = None
    values: tuple[float, float] | None = None

    @property
    def holds(self) -> bool:
        """Whether it is at least as valuable."""
        return self.garbling is not None


def _pooled(likelihood: Floats) -> tuple[Floats, Ints]:
    """The experiment with signals that say the same thing joined, and each signal's group."""
    mass = likelihood.sum(axis=0)
    seen = mass > 1e-3 * _TOLERANCE / len(mass)
    shapes = np.divide(likelihood, mass, out=np.zeros_like(likelihood), where=seen)
    group = np.unique(shapes.round(10), axis=1, return_inverse=True)[1].ravel()
    return np.stack([np.bincount(group, row) for row in likelihood]), group


def _nearest(source: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The garbling of ``source`` nearest to ``target``, and the dual's utilities (state, signal)."""
    from scipy import sparse
    from scipy.optimize import linprog

    n, m, cells = source.shape[1], target.shape[1], target.size
    # The unknowns are the garbling times each signal's mass, so rare signals are well scaled.
    mass = source.sum(axis=0)
    shapes = np.divide(source, mass, out=np.zeros_like(source), where=mass > 0)
    shapes[shapes < 1e-12] = 0
    if m * np.count_nonzero(shapes) > _MOST_COEFFICIENTS:
        raise EstimateError(
            f"Experiments of {n:,} and {m:,} distinct signals in {len(source):,} states are too "
            "large to order. Join signals that say nearly the same."
        )
    slack = sparse.eye_array(cells)
    constraints = sparse.block_array(
        [
            [sparse.kron(sparse.csr_array(shapes), sparse.eye_array(m), "csr"), slack, -slack],
            [sparse.kron(sparse.eye_array(n), np.ones((1, m)), "csr"), None, None],
        ]
    )
    limits = dict.fromkeys(["primal_feasibility_tolerance", "dual_feasibility_tolerance"], 1e-10)
    found = linprog(
        np.append(np.zeros(n * m), np.ones(2 * cells)),
        A_eq=constraints,
        b_eq=np.append(target, mass),
        options={**limits, "presolve": False, "time_limit": _MOST_SECONDS},
    )
    if not found.success:
        raise EstimateError(f"The search for a garbling did not finish: {found.message}")
    flow = np.maximum(found.x[: n * m].reshape(n, m), 1e-300)
    garbling = flow / flow.sum(axis=1, keepdims=True)
    garbling[garbling < 1e-100] = 0
    return garbling, found.eqlin.marginals[:cells].reshape(target.shape)


def _reversal(chances: Floats, first: Floats, second: Floats, utility: Floats) -> Proof:
    """The decision of the dual's utilities, which have the prior multiplied in."""
    loss = np.zeros((utility.shape[1], len(chances)))
    loss[:, chances > 0] = (utility.max(axis=1) - utility.T) / chances[chances > 0]
    loss = np.unique(loss / loss.max(), axis=0)

    def worth(rule: Rule) -> tuple[float, float]:
        return value(chances, first, rule), value(chances, second, rule)

    rule = from_decision(loss=loss)
    if len(chances) == 2:
        # The decision is a sum of thresholds, so one of those reverses the ranking alone.
        def lead(q: float) -> float:
            return float(np.diff(worth(threshold(q)))[0])

        best = max(rule.measure().atoms, key=lead)
        shorter = (float(f"{best:.{digits}g}") for digits in range(1, 18))
        q = next(q for q in shorter if q == best or (q < 1 and lead(q) > 0.9 * lead(best)))
        rule, loss = threshold(q), np.array([[0, 1 - q], [q, 0]])
    return Proof(loss=loss, rule=rule, values=worth(rule))


def prove(chances: Floats, first: Floats, second: Floats) -> Proof:
    """Decide whether ``second`` is a garbling of ``first`` in the states that are possible."""
    ours, theirs = first[chances > 0], second[chances > 0]
    (source, rows), (target, columns) = _pooled(ours), _pooled(theirs)
    pooled, utility = _nearest(source, target)
    lead = (utility.T @ theirs).max(axis=0).sum() - (utility.T @ ours).max(axis=0).sum()
    if lead > _TOLERANCE:
        return _reversal(chances, first, second, utility)
    require_memory(16 * len(rows) * len(columns), "Writing out the garbling")
    mass = theirs.sum(axis=0) + 1e-300
    garbling = pooled[rows][:, columns] * (mass / np.bincount(columns, mass)[columns])
    if (miss := np.abs(ours @ garbling - theirs).max()) > 10 * _TOLERANCE:
        raise EstimateError(
            f"The best garbling found misses by {miss:.1g}, too little for a decision to show."
        )
    return Proof(garbling=garbling)


@result
class Blackwell(Result):
    """How two experiments stand in Blackwell's order. See ``blackwell``.

    Attributes:
        names: What the two are called.
        experiments: The two, with their states in one order.
        prior: The states' probabilities, in that order.
        forward: Whether the first is at least as valuable as the second in every decision.
        backward: Whether the second is at least as valuable as the first.
    """

    names: tuple[str, str]
    experiments: tuple[Experiment, Experiment]
    prior: Floats
    forward: Proof
    backward: Proof

    @classmethod
    def of(cls, chances: Floats, a: tuple[str, Experiment], b: tuple[str, Experiment]) -> Blackwell:
        """Order two named experiments whose states are those of ``chances``."""
        first, second = a[1].likelihood, b[1].likelihood
        return cls(
            names=(a[0], b[0]),
            experiments=(a[1], b[1]),
            prior=chances,
            forward=prove(chances, first, second),
            backward=prove(chances, second, first),
        )

    @property
    def dominant(self) -> str | None:
        """The experiment that is never worth less and sometimes worth more, if there is one."""
        return (
            None if self.forward.holds == self.backward.holds else self.names[self.backward.holds]
        )

    @property
    def verdict(self) -> str:
        """The order, in a sentence."""
        a, b = self.names[::-1] if self.dominant == self.names[1] else self.names
        if self.dominant is not None:
            return f"{a} is at least as valuable as {b} in every decision."
        if self.forward.holds:
            return f"{a} and {b} are equally valuable in every decision."
        return f"Which of {a} and {b} is the more valuable depends on the decision."

    def _grid(self, side: int) -> str | Grid:
        proof = (self.forward, self.backward)[side]
        a, b = self.names[side], self.names[1 - side]
        ours, theirs = self.experiments[side], self.experiments[1 - side]
        if proof.garbling is not None:
            if max(proof.garbling.shape) > _MOST_SHOWN:
                return f"{b} is {a} with noise added. The JSON form holds that garbling."
            cells, heads = proof.garbling.round(9), [f"to {name}" for name in theirs.signals]
            title, key, names = f"{b} is {a} garbled with these chances:", "from", ours.signals
        else:
            assert proof.loss is not None
            assert proof.values is not None
            title = f"{b} is worth {proof.values[1]:.6g} and {a} {proof.values[0]:.6g}"
            if max(proof.loss.shape) > _MOST_SHOWN:
                return f"{title} in a decision that the JSON form holds."
            states = ours.states or [f"state {i}" for i in range(len(self.prior))]
            cells, heads = proof.loss.round(12), [f"if {state}" for state in states]
            title, key = f"{title} under these losses:", "action"
            names = tuple(str(i + 1) for i in range(len(cells)))
        rows = zip(names, cells.tolist(), strict=True)
        return Grid([{key: x, **dict(zip(heads, row, strict=True))} for x, row in rows], title)

    def summary(self) -> Sequence[str | Grid]:
        sides = [0, 1] if self.dominant is None else [int(self.backward.holds)]
        return [self.verdict, *map(self._grid, sides)]

    def records(self) -> Sequence[Record]:
        directions = (self.names, self.forward), (self.names[::-1], self.backward)
        return [
            {"experiment": a, "other": b, "at_least_as_valuable": proof.holds}
            for (a, b), proof in directions
        ]

    def to_dict(self) -> dict[str, Any]:
        proofs = [
            {**row, "garbling": proof.garbling, "loss": proof.loss, "values": proof.values}
            for row, proof in zip(self.records(), (self.forward, self.backward), strict=True)
        ]
        return {"a": self.names[0], "b": self.names[1], "dominant": self.dominant, "proofs": proofs}


def blackwell(first: Any, second: Any, prior: Any = None) -> Blackwell:
    """Whether either experiment is at least as valuable as the other under every proper rule.

    By Blackwell's theorem that is so exactly when the other is a garbling of it: its signal with
    noise added that does not depend on the state. Each direction gets that garbling, or else a
    decision in which the other is worth more. Differences under 1e-8 in probability are ignored.

    Args:
        first: A likelihood, as ``value_of_information`` takes it.
        second: Another, for the same states.
        prior: The prior under which a decision reverses the ranking; uniform by default. The
            order does not depend on it, except that states of probability 0 are left out.

    Examples:
        >>> found = blackwell([[0.9, 0.1], [0.1, 0.9]], [[0.7, 0.3], [0.3, 0.7]])
        >>> found.dominant, found.forward.garbling.round(2).tolist()
        ('first', [[0.75, 0.25], [0.25, 0.75]])
    """
    both = [Experiment.of(first), Experiment.of(second)]
    count = len(both[0].once)
    belief = Prior.of(np.full(count, 1 / count) if prior is None else prior, both)
    a, b = (one.under(belief) for one in both)
    return Blackwell.of(belief.chances, ("first", a), ("second", b))
