"""From an entropy to its rule: Theorems 2.3 and 2.4 of Dawid, Lauritzen and Parry (2012)."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from propriety._base.autodiff import Compiling, float64, over_rows, require_scalar
from propriety._base.caching import cached_property
from propriety._base.errors import InputError, require
from propriety._base.types import Bools, Floats, Ints
from propriety.rules import search
from propriety.rules.base import BinaryRule, Derivatives, Rule, SimplexRule
from propriety.rules.entropy.interior import InteriorRule
from propriety.rules.inputs import numbers, require_whole
from propriety.rules.simplex import normalised

_PROBES = 300
_MOST_SPOKES = 256
_MOST_GUESSED = 32  # The number of outcomes up to which a function's own is looked for.


class EntropyRule(InteriorRule):
    """S(x, p) = h(p) + g(x) - p·g, for a supergradient g of the entropy h at p.

    The formula reads h only on the simplex and ignores a constant added to g, so it serves a
    function on the simplex and its 1-homogeneous extension alike.
    """

    def __init__(self, entropy: Callable[..., Any], outcomes: int | None, name: str) -> None:
        self.function, self.outcomes, self._name = entropy, outcomes, name
        self._concave: set[int] = set()
        first = outcomes or self._fewest_outcomes()
        self._examine(first)
        if outcomes is None and self._refusal(first + 1) is not None:
            self.outcomes = first
        elif outcomes is None:
            # One more outcome can show a kink or a flat direction. A function that is not concave
            # there, such as p[0]·p[1], is refused if it is ever used so.
            with contextlib.suppress(InputError):
                self._examine(first + 1)

    @property
    def name(self) -> str:
        return self._name

    @abstractmethod
    def _entropies(self, p: Floats) -> Floats:
        """h at rows (n, K)."""

    @abstractmethod
    def _tangent(self, p: Floats) -> Floats:
        """``_interior``, before the entropy is known to be concave."""

    def _interior(self, p: Floats) -> Floats:
        self._require_concave(p.shape[1])
        return self._tangent(p)

    def _try(self, p: Floats) -> None:
        self._tangent(p[None])

    def _refusal(self, count: int) -> Exception | None:
        """The error with which the user's function meets so many outcomes, if it has one."""
        try:
            with np.errstate(all="ignore"):
                self._try(np.full(count, 1 / count))
        except (IndexError, TypeError, ValueError) as error:
            return error
        return None

    def _fewest_outcomes(self) -> int:
        for count in range(2, _MOST_GUESSED + 1):
            if self._refusal(count) is None:
                return count
        error = self._refusal(2)
        if isinstance(error, InputError):
            raise error
        raise InputError(
            f"The entropy takes no vector of 2 to {_MOST_GUESSED} probabilities; give their number "
            f"as outcomes=. For two it raised {error!r}."
        ) from error

    def _examine(self, count: int) -> None:
        self._require_concave(count)
        points = search.scattered(24, count, np.random.default_rng(count))
        corners = normalised(np.eye(min(count, 6), count) + 0.001)
        with np.errstate(all="ignore"):
            if search.jumps(self._tangent, corners, points[1 : len(corners) + 1]) or search.jumps(
                self._tangent, corners, np.roll(corners, 1, axis=0)
            ):
                self.differentiable = False
            if search.tie(self._tangent, points):
                self.strictly_proper = False

    def _require_concave(self, count: int) -> None:
        """Check, once for each number of outcomes, that every tangent plane lies above h."""
        if count in self._concave:
            return
        if (error := self._refusal(count)) is not None:
            raise InputError(f"The entropy does not take {count} outcomes: {error}") from error
        rng = np.random.default_rng(count)
        p = search.scattered(_PROBES, count, rng)
        p = np.vstack([p, *(normalised(p * rng.lognormal(0, s, p.shape)) for s in (0.2, 0.01))])
        self._require_tangents_above(p[None])
        ends = search.face_centres(count, min(2 * count + 16, _MOST_SPOKES), rng)
        self._require_tangents_above(search.from_centre(ends, search.SHARES))
        self._concave.add(count)

    def _require_tangents_above(self, groups: Floats) -> None:
        """Require h(p) ≤ p·S(q) for every p and q within each of the groups (G, n, K)."""
        p = groups.reshape(-1, groups.shape[-1])
        with np.errstate(all="ignore"):
            h, losses = self._entropies(p), self._tangent(p)
        if (bad := ~np.isfinite(h + losses.sum(axis=1))).any():
            raise InputError(
                "An entropy and its gradient must be finite at positive probabilities, but at "
                f"p = {p[bad][0].tolist()} they give the scores {losses[bad][0].tolist()}."
            )
        rounding = 1e-9 * np.ptp(h) + 1e-11 * np.abs(h).max()
        planes = (losses + 1e-9 * np.abs(losses - h[:, None])).reshape(groups.shape)
        excess = h.reshape(len(groups), -1, 1) - groups @ planes.swapaxes(1, 2)
        if excess.max() <= rounding:
            return
        group, *pair = np.unravel_index(excess.argmax(), excess.shape)
        truth, forecast = groups[group, pair]
        if ends := search.concavity_failure(self._entropies, truth, forecast, rounding):
            left, right, middle = self._entropies(np.array([*ends, np.mean(ends, axis=0)]))
            raise InputError(
                f"An entropy must be concave, and this one is not concave: it is {left:.8g} at "
                f"{ends[0].tolist()} and {right:.8g} at {ends[1].tolist()}, but only {middle:.8g} "
                "half way between. If it is convex, change its sign."
            )
        raise InputError(
            f"The gradient is not a supergradient: its plane at {forecast.tolist()} passes below "
            f"the entropy at {truth.tolist()}. Either it is wrong or the entropy is not concave."
        )

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        if self.outcomes == 2 and log_weights.shape[-1] > 2:
            return _Paired(self)._from_log_weights(outcome, log_weights, order)
        return super()._from_log_weights(outcome, log_weights, order)


class _Paired(BinaryRule):
    """A rule for two outcomes, which like any binary rule is summed over the pairs of more."""

    name = "paired"

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        return self.rule._binary_score(event, p, q)

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        return self.rule._from_log_odds(event, t, order)


class WithGradient(EntropyRule):
    """The user gives the supergradient. A fit takes further derivatives by differences."""

    def __init__(
        self,
        entropy: Callable[..., Any],
        gradient: Callable[..., Any],
        outcomes: int | None,
        name: str,
        vectorised: bool,
    ) -> None:
        self.gradient, self.vectorised = gradient, vectorised
        super().__init__(entropy, outcomes, name)

    def _apply(self, function: Callable[..., Any], p: Floats, shape: tuple[int, ...]) -> Floats:
        with float64():
            given = function(p.copy()) if self.vectorised else [function(row) for row in p.copy()]
        what = "The gradient" if shape else "The entropy"
        values = numbers(given, what)
        if values.shape != (len(p), *shape):
            raise InputError(
                f"{what} has the wrong shape: for each vector of {p.shape[1]} probabilities it "
                f"must give shape {shape}, but gave {values.shape[1:]}."
            )
        return values

    def _entropies(self, p: Floats) -> Floats:
        return self._apply(self.function, p, ())

    def _tangent(self, p: Floats) -> Floats:
        if len(p) == 0:
            return p
        index: Ints | slice = slice(None)
        if not self.vectorised:
            p, index = np.unique(p, axis=0, return_inverse=True)
        g = self._apply(self.gradient, p, p.shape[1:])
        return np.asarray(g + (self._entropies(p) - (p * g).sum(axis=1))[:, None])[index]


def _jax() -> Any:
    return require("jax", "jax", "An entropy without gradient=")


class Differentiated(Compiling, EntropyRule, SimplexRule):
    """JAX gives the gradient, and the two further derivatives that a fit needs."""

    @cached_property
    def _compiled(self) -> dict[str, Callable[..., Any]]:
        jax = _jax()

        def losses(p: Any) -> Any:
            h, g = jax.value_and_grad(self.function)(p)
            return g + (h - p @ g)

        def score(p: Any, x: Any) -> Any:
            return losses(p)[x]

        functions = {
            "entropy": self.function,
            "losses": losses,
            "slopes": jax.grad(score),
            "curvatures": jax.hessian(score),
        }
        return {name: jax.jit(jax.vmap(function)) for name, function in functions.items()}

    def _try(self, p: Floats) -> None:
        require_scalar(_jax(), self.function, "The entropy", p)

    def _entropies(self, p: Floats) -> Floats:
        return over_rows(self._compiled["entropy"], (), p)

    def _tangent(self, p: Floats) -> Floats:
        return over_rows(self._compiled["losses"], p.shape[1:], p)

    def _derivative(self, name: str, order: int, outcome: Ints, p: Floats) -> Floats:
        shape = p.shape[-1:] * order
        rows = p.reshape(-1, p.shape[-1]), outcome.ravel().astype(np.intp)
        return over_rows(self._compiled[name], shape, *rows).reshape(*outcome.shape, *shape)

    def _slopes(self, outcome: Ints, p: Floats) -> Floats:
        return self._derivative("slopes", 1, outcome, p)

    def _curvatures(self, outcome: Ints, p: Floats) -> Floats:
        return self._derivative("curvatures", 2, outcome, p)


def from_entropy(
    entropy: Callable[..., Any],
    gradient: Callable[..., Any] | None = None,
    *,
    outcomes: int | None = None,
    name: str = "entropy",
    vectorised: bool = False,
) -> EntropyRule:
    """The proper rule whose expected score, on forecasting the truth p, is ``entropy(p)``.

    The score is the gradient of the entropy's 1-homogeneous extension, and at a probability of 0
    its limit. A seeded search, which proves nothing, looks for a failure of concavity, for a flat
    direction (``strictly_proper``) and for a kink (``differentiable``).

    Args:
        entropy: A concave function of one vector of probabilities, or its 1-homogeneous extension.
        gradient: Gives a supergradient at one vector; at a kink, any will do. Without it, JAX
            differentiates ``entropy``, which must then be written with ``jax.numpy``.
        outcomes: The only number of outcomes that the entropy is meant for, if there is one.
        name: What results call the rule.
        vectorised: Both functions take arrays with a vector in each row, which is far faster.

    Raises:
        InputError: The entropy is found not to be concave, or the gradient not to be its own.

    Examples:
        >>> rule = from_entropy(lambda p: 1 - p @ p, gradient=lambda p: -2 * p)
        >>> rule.losses([0.5, 0.25, 0.25])
        array([0.375, 0.875, 0.875])
    """
    if not callable(entropy) or not (gradient is None or callable(gradient)):
        raise InputError("entropy and gradient must be functions of a vector of probabilities.")
    if outcomes is not None:
        require_whole(outcomes, "outcomes", 2)
    if gradient is None:
        return Differentiated(entropy, outcomes, name)
    return WithGradient(entropy, gradient, outcomes, name, vectorised)
