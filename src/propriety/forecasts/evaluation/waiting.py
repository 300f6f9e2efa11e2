"""Small batches of cases, kept until there are enough to be worth summing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from propriety.data.table import Table
from propriety.forecasts.inputs.cases import Cases

# Summing a batch has a fixed cost, which is about that of this many probabilities.
_ENOUGH = 2**14


def _kind(cases: Cases) -> tuple[Any, ...] | None:
    """All that describes a small batch apart from its values; None if it is more than arrays."""
    forecasts, place = cases.forecasts, next(iter(cases.places.values()))
    arrays = all(type(p) is np.ndarray and 0 < p.size < _ENOUGH for p in forecasts.values())
    if not arrays or cases.carried or cases.dropped or cases.rows is not None or place.source:
        return None
    shapes = [(name, p.dtype, p.shape[1:]) for name, p in forecasts.items()]
    outcomes = cases.labels, cases.order, cases.event, cases.nonevent, cases.column
    return shapes, outcomes, cases.weight is None, cases.notes


class Waiting:
    """Copies of batches that are just like one that was accepted, and so cannot be refused."""

    def __init__(self, accepted: Cases | None = None) -> None:
        self._kind = None if accepted is None else _kind(accepted)
        self._batches: list[Cases] = []
        self._size = 0

    def keep(self, cases: Cases) -> bool:
        """Keep a batch if it is of that kind and there is room, and say whether it was kept."""
        if self._kind is None or self._size > _ENOUGH or _kind(cases) != self._kind:
            return False
        self._batches.append(_joined([cases]))  # A training loop may reuse its arrays.
        self._size += sum(p.size for p in cases.forecasts.values())
        return True

    def release(self) -> Cases | None:
        """The batches as one, if there are any."""
        batches, self._batches, self._size = self._batches, [], 0
        if not batches:
            return None
        cases = _joined(batches)
        rows = Table({}, rows=range(len(cases)))
        return replace(cases, places=dict.fromkeys(cases.forecasts, rows))


def _joined(batches: list[Cases]) -> Cases:
    first, weights = batches[0], [x.weight for x in batches if x.weight is not None]
    return replace(
        first,
        outcome=np.concatenate([x.outcome for x in batches]),
        forecasts={n: np.concatenate([x.forecasts[n] for x in batches]) for n in first.forecasts},
        weight=np.concatenate(weights) if weights else None,
    )
