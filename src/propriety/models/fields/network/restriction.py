"""A network without the ordinal states that a subset of its rows lacks.

Such a state's field is -∞, so leaving the state out gives the exact estimate of the rest. The other
states keep their spacing, and the couplings keep their meaning.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.types import Floats, Ints
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout, States
from propriety.models.fields.network.tallies import PairTallies
from propriety.rules.base import Rule


class Restriction:
    """Moves rows and parameters between the ``whole`` layout and the one with fewer states."""

    def __init__(self, whole: NetworkLayout, kept: Sequence[Ints]) -> None:
        self.whole, self.kept, self.shift = whole, kept, np.zeros(whole.width)
        scores = {}
        for variable, own in whole.scores.items():
            self.shift[whole.starts[variable]] = lowest = own[kept[variable][0]]
            scores[variable] = tuple(own[state] - lowest for state in kept[variable])
        self.layout = replace(whole, sizes=np.array([len(own) for own in kept]), scores=scores)

    @classmethod
    def of(cls, tallies: PairTallies, rules: Sequence[Rule]) -> Restriction | None:
        """None if no state can be left out. A rule for a set number of outcomes needs them all."""
        layout = tallies.layout
        kept = [np.arange(size) for size in layout.sizes]
        for variable in () if layout.blume_capel else layout.scores:
            if tallies.seen[variable].sum() > 1 and rules[variable].outcomes in (None, 2):
                kept[variable] = np.flatnonzero(tallies.seen[variable])
        return cls(layout, kept) if sum(map(len, kept)) < layout.sizes.sum() else None

    def states(self, states: States) -> dict[str, tuple[Any, ...]]:
        """The labels that are left."""
        each = zip(states.items(), self.kept, strict=True)
        return {name: tuple(labels[state] for state in own) for (name, labels), own in each}

    def rows(self, piece: Coded) -> Coded:
        """The rows in the new codes. An imputed cell whose state is gone takes the one below."""
        each = zip(self.kept, piece.codes.T, strict=True)
        codes = np.array([np.searchsorted(own[1:], cells, "right") for own, cells in each], np.int8)
        return replace(piece, codes=np.where(piece.codes < 0, piece.codes, codes.T))

    def _tilt(self, theta: Floats) -> Floats:
        """What the fields gain when their neighbours' scores are counted from a higher state."""
        feature, value = self.whole.loadings
        return np.asarray(value * (self.shift @ self.whole.couplings(theta))[feature])

    def _by_variable(self, fields: Floats) -> list[Floats]:
        return [np.append(0, own) for own in np.split(fields, self.whole.indicators.starts[1:-1])]

    def inward(self, theta: Floats) -> Floats:
        """The whole layout's parameters, as those of the smaller."""
        count = self.whole.field_count
        each = zip(self._by_variable(theta[:count] + self._tilt(theta)), self.kept, strict=True)
        return np.concatenate([*(h[own[1:]] - h[own[0]] for h, own in each), theta[count:]])

    def outward(self, theta: Floats, near: Floats) -> Floats:
        """The reverse, in which the states that were left out take their fields from ``near``."""
        count, whole = self.whole.field_count, near.copy()
        whole[count:] = theta[self.layout.field_count :]
        fields = self._by_variable(near[:count] + self._tilt(near))
        found = np.split(theta[: self.layout.field_count], self.layout.indicators.starts[1:-1])
        for h, own, values in zip(fields, self.kept, found, strict=True):
            h[own[1:]] = h[own[0]] + values
        whole[:count] = np.concatenate([h[1:] for h in fields]) - self._tilt(whole)
        return whole
