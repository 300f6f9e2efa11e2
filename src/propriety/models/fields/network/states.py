"""The order of each variable's states, which decides the signs of its edges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Ints
from propriety.data.table import Table, label_key
from propriety.models.fields.network.layout import States

_NEGATIONS = ("dis", "in", "un", "non", "non-", "no ", "not ")
_OPPOSITES = (("right", "wrong"), ("correct", "wrong"), ("high", "low"))


def variable_named(name: object, states: States) -> str:
    """A variable's own spelling, matched as a table matches the names of its columns."""
    if name in states:
        return str(name)
    return Table(dict.fromkeys(states, np.empty(0)), source="The network").resolve(str(name))


def lookup(labels: Sequence[Any], states: Sequence[Any]) -> Ints:
    """The state of each label, -2 for none, and then -1 for the code of a missing cell."""
    places = {label_key(label): place for place, label in enumerate(states)}
    return np.array([*(places.get(label_key(label), -2) for label in labels), -1])


def negative_first(labels: Sequence[Any]) -> tuple[Any, ...]:
    """Sorted labels, except that agree follows disagree, as yes follows no."""
    if len(labels) == 2:
        first, second = (str(label_key(label)) for label in labels)
        if (first, second) in _OPPOSITES or second in [x + first for x in _NEGATIONS]:
            return labels[1], labels[0]
    return tuple(labels)


def ordered(states: States, orders: States | None) -> dict[str, tuple[Any, ...]]:
    """The labels of the variables that ``orders`` covers, in the order that it gives.

    ``"*"`` covers the variables that are not named and hold no other labels.
    """
    given = dict(orders or {})
    scale = given.pop("*", None)
    given = {variable_named(name, states): order for name, order in given.items()}
    if scale is not None:
        on_scale = [name for name, own in states.items() if (lookup(own, scale) != -2).all()]
        if not on_scale:
            name, own = next(iter(states.items()))
            raise InputError(
                f"The states are given as {listing(scale)}, but every column holds some other "
                f"value: {name!r} has {listing(own)}."
            )
        given = dict.fromkeys(on_scale, scale) | given
    return {name: _in_order(name, states[name], order) for name, order in given.items()}


def _in_order(name: str, labels: Sequence[Any], order: Sequence[Any]) -> tuple[Any, ...]:
    places = lookup(labels, order)[:-1]
    if (places < 0).any():
        raise InputError(
            f"The states of {name!r} are given as {listing(order)}, but the column also holds "
            f"{labels[int(places.argmin())]!r}."
        )
    return tuple(labels[place] for place in np.argsort(places))
