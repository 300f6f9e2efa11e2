"""The weighted mean of a rule's scores, in pieces that stay in the cache."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.data.alignment import aligned, headings
from propriety.rules import inputs
from propriety.rules.protocol import RuleProtocol, observed

# Fewer probabilities than this are not worth loading Numba for.
COMPILE_FROM = 2**21
_NUMPY_CHUNK = 2**15
_KERNEL_CHUNK = 2**20
# The kernels and quick formulas err by about 1e-16 a case, however small its score. Below this
# mean, that would show.
_LEAST_QUICK_MEAN = 1e-5


def _over_chunks(
    sums: Callable[[Array, Array, Array | None], tuple[float, float]],
    y: Array,
    p: Array,
    w: Array | None,
    size: int,
) -> tuple[float, float]:
    pieces = chunks(len(y), max(size * len(y) // max(p.size, 1), 1))
    parts = parallel_map(lambda at: sums(y[at], p[at], None if w is None else w[at]), pieces)
    return sum(total for total, _ in parts), sum(weight for _, weight in parts)


def _compiled_sums(
    rule: RuleProtocol, y: Array, p: Array, w: Array | None
) -> tuple[float, float] | None:
    """The sums of scores and weights, or None if a kernel cannot vouch for them."""
    arrays = [y, p] if w is None else [y, p, w]
    if not rule._quick_mean or not all(_is_native(array.dtype) for array in arrays):
        return None
    from propriety.rules.mean.kernels import sums

    own = functools.partial(sums, log=rule._quick_mean == "log")
    total, weight = _over_chunks(own, y, p, w, _KERNEL_CHUNK)
    trusted = 1e-200 < weight < 1e200 and total >= _LEAST_QUICK_MEAN * weight
    return (total, weight) if trusted else None


def _is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype in (np.float32, np.float64))


def _weighted(scores: Floats, w: Array | None) -> tuple[float, float]:
    if w is None:
        return float(scores.sum()), scores.size
    return float((np.where(w > 0, scores, 0.0) * w).sum()), float(w.sum())


def _quick_scores(rule: RuleProtocol, y: Array, p: Floats) -> Any:
    """Brier or log scores of checked cases, without the branches that keep tiny scores exact."""
    brier = rule._quick_mean == "brier"
    with np.errstate(divide="ignore"):
        if p.ndim == 1:
            gap = p - (y if brier else y == 0)
            return np.square(gap, out=gap) if brier else -np.log(np.abs(gap, out=gap))
        hit = observed(p, y.astype(np.intp))
        if not brier:
            return -np.log(hit)
        return (0.5 if p.shape[1] == 2 else 1.0) * (np.einsum("ij,ij->i", p, p) - 2 * hit + 1)


def score_sum(rule: RuleProtocol, y: Array, p: Floats, w: Floats | None) -> float:
    """The weighted sum of the scores of checked cases."""

    def sums(y: Array, p: Array, w: Array | None) -> tuple[float, float]:
        if rule._quick_mean:
            total, weight = _weighted(_quick_scores(rule, y, p), w)
            if total >= _LEAST_QUICK_MEAN * weight:
                return total, weight
        return _weighted(rule._score(y, p), w)

    return _over_chunks(sums, y, p, w, 4 * _NUMPY_CHUNK)[0]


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


def _as_rows(outcome: Any, forecast: Any, weight: Any) -> tuple[Array, Array, Array | None] | None:
    """Many cases in numeric arrays that need no broadcasting, as one row a case; otherwise None."""
    given = [outcome, forecast] if weight is None else [outcome, forecast, weight]
    if not all(hasattr(one, "shape") and not np.ma.isMaskedArray(one) for one in given):
        return None
    y, p, *w = arrays = [np.asarray(one) for one in given]
    if (
        not all(array.dtype.kind in "biuf" for array in arrays)
        or not y.ndim
        or p.size <= _NUMPY_CHUNK
    ):
        return None
    categorical = p.shape[:-1] == y.shape and p.shape[-1] > 1
    if not (categorical or p.shape == y.shape) or (w and w[0].shape != y.shape):
        return None
    return y.reshape(-1), p.reshape(-1, *p.shape[y.ndim :]), w[0].reshape(-1) if w else None


def _mean_of_rows(
    rule: RuleProtocol, score: Callable[..., Floats], y: Array, p: Array, w: Array | None
) -> float:
    sums = _compiled_sums(rule, y, p, w) if p.size >= COMPILE_FROM else None
    if sums is None:
        w = None if w is None else _scaled(w, y.shape)
        sums = _over_chunks(lambda y, p, w: _weighted(score(y, p), w), y, p, w, _NUMPY_CHUNK)
    return sums[0] / sums[1]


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
    names = headings(forecast) if getattr(forecast, "ndim", 2) > getattr(outcome, "ndim", 1) else []
    by_name = names != [*range(len(names))] or rule.labels is not None
    if (
        labels is None
        and event is None
        and not by_name
        and (rows := _as_rows(outcome, forecast, weight))
    ):
        # An error from a piece would give a position within it, so the whole is checked below.
        with contextlib.suppress(InputError):
            return _mean_of_rows(rule, score, *rows)
    scores = np.asarray(score(outcome, forecast, labels=labels, event=event))
    if scores.size == 0:
        raise InputError("There are no cases to score.")
    total, size = _weighted(scores, None if weight is None else _scaled(weight, scores.shape))
    return total / size
