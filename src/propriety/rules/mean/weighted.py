"""The quick ways to a rule's scores and their weighted mean, from a user's unchecked arrays."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.threads import parallel_map
from propriety._base.types import Array, Floats
from propriety.data.alignment import aligned, headings
from propriety.rules import inputs
from propriety.rules.mean import losses
from propriety.rules.mean.losses import Loop, pieces, weighted_sums
from propriety.rules.protocol import RuleProtocol

Rows: TypeAlias = tuple[Array, Array, Array | None]


def _refuse_classes_as_events(outcome: Any, forecast: Any) -> None:
    """Refuse a column of outcomes, or one-hot rows, beside rows of probabilities that sum to 1.

    With as many dimensions as the outcome, each probability would be scored as a separate event,
    and a mean would not show it.
    """
    try:
        if getattr(outcome, "ndim", 2) != 2 or not 2 <= len(outcome) == len(forecast):
            return
        y, p = (np.asarray(one[:1000], float) for one in (outcome, forecast))
    except (TypeError, ValueError, LookupError):  # Scoring says what is wrong, if anything is.
        return
    if y.ndim != 2 or p.ndim != 2 or p.shape[1] < 2:
        return
    column = y.shape[1] == 1
    one_hot = y.shape[1] > 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
    if (column or one_hot) and (abs(p.sum(axis=1) - 1) <= inputs.SUM_TOLERANCE).all():
        raise InputError(
            "Each row of forecast sums to 1, as the probabilities of several outcomes do, so "
            f"outcome needs one label a row: give outcome.{'ravel()' if column else 'argmax(1)'}. "
            "To score every cell as an event of its own, use rule.score(outcome, forecast).mean()."
        )


def _as_rows(rule: RuleProtocol, outcome: Any, forecast: Any, weight: Any) -> Rows | None:
    """Many cases as one row a case; None if they need broadcasting, converting or matching."""
    given = [outcome, forecast] if weight is None else [outcome, forecast, weight]
    if not all(hasattr(one, "shape") and not np.ma.isMaskedArray(one) for one in given):
        return None
    names = headings(forecast) if len(forecast.shape) > len(outcome.shape) else []
    if rule.labels is not None or inputs.holds_labels(outcome) or names != [*range(len(names))]:
        return None
    y, p, *w = arrays = [np.asarray(one) for one in given]
    if (
        not y.ndim
        or p.size <= losses.NUMPY_CHUNK
        or any(x.dtype.kind not in "biuf" for x in arrays)
    ):
        return None
    categorical = p.shape[:-1] == y.shape and p.shape[-1] > 1
    if not (categorical or p.shape == y.shape) or (w and w[0].shape != y.shape):
        return None
    rule.require_outcomes(p.shape[-1] if categorical else 2)
    return y.reshape(-1), p.reshape(-1, *p.shape[y.ndim :]), w[0].reshape(-1) if w else None


def compiled_scores(rule: RuleProtocol, outcome: Any, forecast: Any) -> Floats | None:
    """Each case's score; None if the cases are few, or the loop cannot vouch for them."""
    if (rows := _as_rows(rule, outcome, forecast, None)) is None:
        return None
    (y, p, _), loop = rows, Loop.of(rule, *rows)
    if loop.formula is None:
        return None
    out = np.empty(len(y))
    valid = parallel_map(
        lambda at: loop.fill(y[at], p[at], out[at]), pieces(p, losses.KERNEL_CHUNK)
    )
    return out.reshape(outcome.shape) if all(valid) else None


def _over_pieces(
    sums: Callable[..., tuple[float, float]], y: Array, p: Array, w: Array | None, size: int
) -> tuple[float, float]:
    parts = parallel_map(
        lambda at: sums(y[at], p[at], None if w is None else w[at]), pieces(p, size)
    )
    return sum(total for total, _ in parts), sum(weight for _, weight in parts)


def _mean_of_rows(
    rule: RuleProtocol, score: Callable[..., Floats], y: Array, p: Array, w: Array | None
) -> float:
    if (loop := Loop.of(rule, y, p, w)).formula is not None:
        total, weight = _over_pieces(loop.sums, y, p, w, losses.KERNEL_CHUNK)
        if 1e-100 < weight < 1e100:  # Otherwise a case is invalid, or the weights need scaling.
            return total / weight
    w = None if w is None else _scaled(w, y.shape)
    total, weight = _over_pieces(
        lambda y, p, w: weighted_sums(score(y, p), w), y, p, w, losses.NUMPY_CHUNK // 2
    )
    return total / weight


def _scaled(weight: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Checked weights, the largest of them 1 so that no sum overflows."""
    w = inputs.weights(weight, shape)
    scaled: Floats = w / w.max()
    return scaled


def mean_score(
    rule: RuleProtocol,
    score: Callable[..., Floats],
    outcome: ArrayLike,
    forecast: ArrayLike,
    weight: ArrayLike | None,
    labels: Sequence[Any] | None,
    event: Any,
) -> float:
    """See ``Rule.mean_score``. ``score`` is the rule's own, which checks its arguments."""
    outcome, forecast, weight = aligned(outcome, forecast, weight)
    _refuse_classes_as_events(outcome, forecast)
    if labels is None and event is None and (rows := _as_rows(rule, outcome, forecast, weight)):
        # An error from a piece would give a position within it, so the whole is checked below.
        with contextlib.suppress(InputError):
            return _mean_of_rows(rule, score, *rows)
    scores = np.asarray(score(outcome, forecast, labels=labels, event=event))
    if scores.size == 0:
        raise InputError("There are no cases to score.")
    total, size = weighted_sums(scores, None if weight is None else _scaled(weight, scores.shape))
    return total / size
