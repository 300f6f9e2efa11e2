"""The binary rule on each edge of a pair rule, from a concave function G_y of the odds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.autodiff import Compiling, over_rows, require_scalar
from propriety._base.caching import cached_property
from propriety._base.errors import InputError, require
from propriety._base.types import Bools, Floats
from propriety.rules.base import Derivatives, LogOddsRule


class EdgeEntropies(Compiling):
    """Gives the rule of each edge y. All edges share one compiled function."""

    def __init__(self, entropy: Callable[[Any, Any], Any]) -> None:
        self.entropy = entropy
        v, y = (part.ravel() for part in np.meshgrid(np.geomspace(1e-3, 1e3, 25), np.arange(20.0)))
        self.strict = bool((self.derivatives(v, y)[2] < 0).all())

    def __call__(self, y: int) -> EdgeRule:
        return EdgeRule(self, y)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        jax = require("jax", "jax", "A pair rule from an entropy")
        require_scalar(jax, self.entropy, "The entropy", np.float64(1), np.float64(0))
        functions = [self.entropy]
        for _ in range(3):
            functions.append(jax.grad(functions[-1]))
        return jax.jit(jax.vmap(lambda v, y: jax.numpy.stack([f(v, y) for f in functions])))  # type: ignore[no-any-return]

    def derivatives(self, v: Floats, y: Floats) -> Floats:
        """G and its first three derivatives in v, once no convex spot has shown up."""
        values = over_rows(self._compiled, (4,), v, y).T
        if (convex := v**2 * values[2] > 1e-9 * (abs(values[0]) + v * abs(values[1]))).any():
            raise InputError(
                f"The entropy of an edge must be concave in v, and is not at v = {v[convex][0]:.6g}"
                f", y = {y[convex][0]:.0f}. If it is convex, change its sign."
            )
        return values


@dataclass(frozen=True, repr=False)
class EdgeRule(LogOddsRule):
    """The scores G'(v) for the count y + 1, and G(v) - v·G'(v) for the count y.

    Here v = p(y + 1)/p(y) is the odds. In the log-odds t = ln v the first score has the derivative
    v·G''(v), and the second has -v times that.
    """

    entropies: EdgeEntropies
    y: int
    name = "entropy"

    @property
    def strictly_proper(self) -> bool:  # type: ignore[override]
        return self.entropies.strict

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return super()._binary_score(event, p, q)

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        v = np.exp(t)
        flat = self.entropies.derivatives(v.ravel(), np.full(v.size, float(self.y)))
        g, first, second, third = flat.reshape(4, *v.shape)
        slope, curvature = v * second, v * (second + v * third)
        return Derivatives(
            np.where(event, first, g - v * first),
            np.where(event, slope, -v * slope),
            np.where(event, curvature, -v * (slope + curvature)),
        )
