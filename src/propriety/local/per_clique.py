"""The forms in which users give a rule or a weight for each clique."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from propriety._base.errors import InputError
from propriety.local.spaces.neighbourhood import Neighbourhood
from propriety.local.spaces.product import Product

T = TypeVar("T")
PerClique: TypeAlias = T | Sequence[T] | Mapping[Any, T] | Callable[[Any], T]
"""One value for all cliques, or one for each: in order, by label, or as a function of the label."""


class Chooser:
    """The rule or the weight of each family of cliques."""

    def __init__(self, given: Any, neighbourhood: Neighbourhood, what: str) -> None:
        self.given, self.neighbourhood, self.what = given, neighbourhood, what
        self.families = neighbourhood.families()
        listed = neighbourhood.size is not None or isinstance(neighbourhood, Product)
        if inspect.isfunction(given) and not _takes_one_argument(given):
            raise InputError(
                f"A function given as {what} must take one argument, a clique's label. To place a "
                "score of your own, make it a Rule with pr.rules.from_entropy."
            )
        if isinstance(given, Mapping):
            key = neighbourhood.lookup_key
            labels = {key(neighbourhood.label(family)) for family in self.families}
            self.given = {key(label): value for label, value in given.items()}
            if listed and (extra := [k for k in given if key(k) not in labels]):
                raise InputError(f"{what} names {extra[0]!r}, which is no clique's label.")
        elif np.iterable(given) and not isinstance(given, str):
            values = list(given)
            if not listed or len(values) != len(self.families):
                raise InputError(
                    f"A list needs one {what} for each clique of {neighbourhood.name}, and has "
                    f"{len(values)}. A function of the clique's label serves for any number."
                )
            self.given = values

    def __call__(self, family: int) -> Any:
        if isinstance(self.given, list):
            return self.given[self.families.index(family)]
        if not (isinstance(self.given, dict) or callable(self.given)):
            return self.given
        label = self.neighbourhood.label(family)
        if callable(self.given):
            return self.given(label)
        if (key := self.neighbourhood.lookup_key(label)) not in self.given:
            raise InputError(f"No {self.what} is given for {label!r}.")
        return self.given[key]


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def multiplied(factor: float, weight: Any) -> Any:
    """Weights in any of their forms, multiplied by a factor."""
    if isinstance(weight, dict):
        return {label: factor * each for label, each in weight.items()}
    if isinstance(weight, list):
        return [factor * each for each in weight]
    return functools.partial(_times, factor, weight) if callable(weight) else factor * weight


def _times(factor: float, weight: Callable[[Any], float], label: Any) -> float:
    return factor * weight(label)


def of_side(sides: tuple[Chooser, Chooser], family: int) -> Any:
    """The rule or the weight of a family of a ``Union``."""
    return sides[family % 2](family // 2)
