"""Formulaic's transforms that learn from the data: centring, polynomials and splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.types import Floats

State: TypeAlias = dict[str, Any]
Sample: TypeAlias = tuple[Floats, Floats]
"""Values and their frequencies."""

_SPLINE = ("df", "knots", "lower_bound", "upper_bound", "constraints")
TRANSFORMS = {
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *_SPLINE[2:4], "extrapolation"),
    "cr": _SPLINE,
    "cc": _SPLINE,
}
"""Each transform's settings, in order."""

MOST_KNOTS = 100


@dataclass(frozen=True)
class Transform:
    """One of ``TRANSFORMS`` with its literal settings; ``text`` is how the formula wrote it."""

    text: str
    name: str
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        sizes = [self.settings.get("df") or 1, self.settings.get("degree", 1)]
        if not all(isinstance(size, int) and 0 <= size <= MOST_KNOTS for size in sizes):
            raise InputError(
                f"In {self.text:.200}, df and degree must be whole numbers up to {MOST_KNOTS}."
            )

    def learn(self, samples: Sequence[Sample]) -> State:
        """Learn from the rows written out, so that frequencies and partitions change nothing."""
        values, frequency = np.hstack([np.array(sample) for sample in samples])
        width = 4 + (self.settings.get("df") or 1) + self.settings.get("degree", 3)
        require_memory(24.0 * width * frequency.sum(), f"Working out {self.text:.200}")
        distinct = len(np.unique(values))
        needed = 1 + self.settings.get("degree", 1) if self.name == "poly" else 2
        if distinct < needed:
            raise InputError(f"{self.text:.200} needs {needed} distinct values, not {distinct}.")
        state: State = {}
        self.apply(np.repeat(values, frequency.astype(np.intp)), state)
        return {key: _plain(value) for key, value in state.items()}

    def apply(self, values: Floats, state: State) -> Any:
        """The column or columns, as Formulaic takes them."""
        from formulaic import FactorValues, transforms

        function: Any = transforms.TRANSFORMS[self.name]
        try:
            with np.errstate(all="ignore"):
                columns = function(values, **self.settings, _state=state)
        except (ValueError, LookupError, TypeError, ArithmeticError) as error:
            raise InputError(f"Cannot work out {self.text:.200}: {error}") from None
        if self.name in ("cr", "cc") and self.settings.get("constraints") is None:
            # These columns sum to 1, and Formulaic would keep them all beside the intercept.
            return FactorValues(columns, spans_intercept=True, drop_field=1)
        return columns


def _plain(value: Any) -> Any:
    """Part of a state, in the types that a saved fit can hold."""
    if isinstance(value, dict):
        value = [value[key] for key in range(len(value))]
    if isinstance(value, list):
        return np.array(value, dtype=float)
    return value.item() if isinstance(value, np.generic) else value
