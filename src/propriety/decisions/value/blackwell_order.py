"""Whether one experiment is at least as valuable as another in every decision, with a proof."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.decisions.value.experiments import Experiment, Prior
from propriety.decisions.value.garbling import Proof, prove
from propriety.rules.binary import Threshold

_MOST_SHOWN = 12
_MOST_WRITTEN = 2**17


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
        return cls(
            names=(a[0], b[0]),
            experiments=(a[1], b[1]),
            prior=chances,
            forward=prove(chances, a[1], b[1]),
            backward=prove(chances, b[1], a[1]),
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
                return f"{b} is {a} with noise added, by a garbling too large to show here."
            cells, heads = proof.garbling.round(9), [f"to {name}" for name in theirs.signals]
            title, key, names = f"{b} is {a} garbled with these chances:", "from", ours.signals
        else:
            assert proof.loss is not None
            assert proof.values is not None
            title = f"{b} is worth {proof.values[1]:.6g} and {a} {proof.values[0]:.6g}"
            if isinstance(proof.rule, Threshold):
                event = ours.states[1] if ours.states else "state 1"
                return (
                    f"{title} to someone who acts if the chance of {event} is above "
                    f"{proof.rule.q}, at stakes of 1."
                )
            if max(proof.loss.shape) > _MOST_SHOWN:
                return f"{title} in a decision too large to show here."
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
            {**row, "garbling": _entries(proof), "loss": proof.loss, "values": proof.values}
            for row, proof in zip(self.records(), (self.forward, self.backward), strict=True)
        ]
        return {"a": self.names[0], "b": self.names[1], "dominant": self.dominant, "proofs": proofs}


def _entries(proof: Proof) -> Floats | None:
    return None if proof.garbling is None or proof.garbling.size > _MOST_WRITTEN else proof.garbling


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
