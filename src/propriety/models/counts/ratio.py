"""A family of counts from the user's own log ratio."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propriety._base.autodiff import Compiling, over_rows, require_scalar
from propriety._base.caching import cached_property
from propriety._base.errors import EstimateError, InputError, require
from propriety._base.threads import chunks
from propriety._base.types import Bools, Floats, Ints
from propriety.models.counts.families import Family, Predictors
from propriety.models.counts.summed import WIDEST, Summed
from propriety.rules.base import Derivatives
from propriety.rules.inputs import numbers

_FAR = 1e9  # Far enough to show the tail, and near enough for y·t to keep six digits.


@dataclass(frozen=True, eq=False)
class Ratio(Compiling, Family):
    """The counts whose log p(y + 1)/p(y) is ``function(y, eta, **parameters)``.

    JAX differentiates the function, so write it for single numbers with ``jax.numpy``. It must be
    finite at every count below the model's ``trials``.

    Args:
        function: ``eta`` is the formula's linear predictor plus the log of the exposure.
        parameters: The names and starting values of any further parameters.
        label: What results call the family.

    Examples:
        >>> import jax.numpy as jnp, propriety as pr
        >>> poisson = pr.models.Ratio(lambda y, eta: eta - jnp.log(y + 1))
        >>> fit = pr.fit(pr.models.Counts("y ~ 1", poisson), {"y": [0, 1, 2, 5]}, pr.rules.power(1))
        >>> fit.predict().round(6)
        array([2.])
    """

    function: Callable[..., Any]
    parameters: Mapping[str, float] = field(default_factory=dict)
    label: str = "Ratio"
    meaning = "eta"
    linear = False

    def __post_init__(self) -> None:
        if not callable(self.function) or not isinstance(self.parameters, Mapping):
            raise InputError(
                "Ratio takes a function of (y, eta), and a mapping from the names of its further "
                "parameters to their starting values."
            )
        if not np.isfinite(numbers(list(self.parameters.values()), "parameters")).all():
            raise InputError("The starting values of a ratio's parameters must be finite.")

    @property
    def name(self) -> str:
        return self.label

    @property
    def extras(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.parameters.items()}

    @cached_property
    def _compiled(self) -> list[Callable[..., Any]]:
        jax = require("jax", "jax", "A family from your own ratio")

        def t(values: Any, y: Any) -> Any:
            return self.function(
                y, values[0], **dict(zip(self.parameters, values[1:], strict=True))
            )

        require_scalar(jax, t, "The log ratio", np.zeros(1 + len(self.parameters)), np.float64(0))
        return [jax.jit(jax.vmap(f)) for f in (t, jax.grad(t), jax.hessian(t))]

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        size = at.values.shape[1]
        wanted = enumerate(self._compiled[: order + 1])
        return Derivatives(*(over_rows(f, (size,) * k, at.values, y) for k, f in wanted))

    def link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return np.zeros(len(y)), np.ones(len(y))

    def distribution(self, at: Predictors) -> Summed:
        def log_ratio(y: Floats, rows: Ints) -> Floats:
            y, each = np.broadcast_arrays(y, rows)
            inside = (y < at.trials[each]) & ~np.isnan(at.eta[each])
            t = np.full(y.shape, -np.inf)
            t[inside] = self.log_ratio(y[inside], at.take(each[inside]), 0).score
            if (bad := ~(t < np.inf)).any():
                raise EstimateError(
                    f"The log ratio is {t[bad][0]} at y = {y[bad][0]:.0f}. If counts have an upper "
                    "limit, give it as trials=."
                )
            return t

        def log_weight(y: Floats, rows: Ints) -> Floats:
            y = y + np.zeros(len(rows))
            width = int(y.max(initial=0))
            if width > WIDEST:
                raise InputError(f"Your own ratio gives probabilities of counts up to {WIDEST:,}.")
            rows = np.broadcast_to(rows, y.shape[-1:])
            flat = y.reshape(-1, len(rows)).T.astype(np.intp)
            logs = np.empty(flat.shape)
            for part in chunks(len(rows), max(2**20 // (width + 1), 1)):
                steps = log_ratio(np.arange(float(width)), rows[part, None])
                sums = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
                logs[part] = np.take_along_axis(sums, flat[part], axis=1)
            return logs.T.reshape(y.shape)

        return Summed(log_ratio, log_weight, 0 * np.abs(at.eta))

    def improper(self, at: Predictors) -> Bools:
        # Raabe's test: the weights have a finite sum if y·t(y) ends below -1.
        t = self.log_ratio(np.full(len(at.trials), _FAR), at, 0).score
        return np.asarray(np.isinf(at.trials) & ~(_FAR * t < -1.001))

    def why_improper(self, at: Predictors) -> str:
        return (
            f"its weights have no finite sum, since y·t(y) is not below -1 at y = {_FAR:.0e}. If "
            "counts have an upper limit, give it as trials=."
        )
