"""Checks on the arrays that a rule is given."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.table import Table, label_key

# Published probabilities are rounded, so their sum may miss 1 by this much. The small extra lets
# a decimal sum of exactly 0.98 pass in binary arithmetic, in single precision too.
SUM_TOLERANCE = 0.02 + 1e-6


def first(bad: Bools, values: Array) -> str:
    """The first offending value and its position, with a count of the others."""
    index = tuple(int(i) for i in np.argwhere(bad)[0]) if bad.ndim else ()
    place = f" at position {index[0] if len(index) == 1 else index}" if index else ""
    others = int(bad.sum()) - 1
    return f"{values.item(*index)!r}{place}" + (f" (and {others:,} more)" if others else "")


def numbers(values: ArrayLike, name: str) -> Floats:
    """The values as float64, with NaN where they are masked."""
    try:
        if np.ma.isMaskedArray(values):
            return np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}.") from None


def probabilities(values: ArrayLike, name: str) -> Floats:
    """Numbers in [0, 1], none of them missing."""
    p = numbers(values, name)
    if p.size and not (p.min() >= 0 and p.max() <= 1):
        advice = ""
        if np.isnan(p).any():
            advice = " pr.evaluate drops and counts cases with missing values."
        elif p.min() >= 0 and 2 <= p.max() <= 100:
            advice = " These look like percentages: divide them by 100."
        bad = ~((p >= 0) & (p <= 1))
        raise InputError(f"{name} must lie in [0, 1], but holds {first(bad, p)}.{advice}")
    return p


def divisor(total: Floats) -> Floats:
    """What rescales probabilities of this sum: 1 if only rounding keeps the sum from 1.

    Dividing would turn 0.3 into 0.30000000000000004, which acts at a threshold of 0.3.
    """
    return np.where(np.abs(total - 1) < 1e-14, 1.0, total)


def distribution(values: ArrayLike, name: str) -> Floats:
    """Probabilities along the last axis, rescaled to sum to 1."""
    p = probabilities(values, name)
    if p.ndim == 0 or p.shape[-1] < 2:
        raise InputError(
            f"The last axis of {name} must run over two or more outcomes, but its shape is "
            f"{p.shape}. For one event with probability x, give [1 - x, x]."
        )
    total = p.sum(axis=-1)
    bad = np.abs(total - 1) > SUM_TOLERANCE
    if bad.any():
        raise InputError(
            f"The probabilities in {name} must sum to 1 along its last axis, to within 0.02, but "
            f"sum to {first(bad, total)}. For unnormalised weights use rule.from_log_weights."
        )
    rescaled: Floats = p / divisor(total)[..., None]
    return rescaled


def positive(values: ArrayLike, name: str, *, zero: bool = False) -> Floats:
    """Finite numbers above 0, or with ``zero`` at least 0."""
    x = numbers(values, name)
    bad = ~(np.isfinite(x) & ((x >= 0) if zero else (x > 0)))
    if bad.any():
        needed = "not negative" if zero else "above 0"
        raise InputError(f"{name} must be finite and {needed}, not {first(bad, x)}.")
    return x


def require_whole(value: object, name: str, least: int, most: int | None = None) -> None:
    """Refuse anything but an integer from ``least`` up to ``most``, if there is one."""
    if isinstance(value, Integral) and least <= int(value) and (most is None or int(value) <= most):
        return
    span = f", {least} or more" if most is None else f" from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number{span}, not {value!r:.60}.")


def shares(values: ArrayLike, name: str) -> Floats:
    """A list of probabilities, rescaled to sum to 1 as a forecast's are."""
    p = probabilities(values, name)
    if p.ndim != 1:
        raise InputError(f"{name} must be a list of probabilities, but has shape {p.shape}.")
    if abs(p.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"{name} must sum to 1, to within 0.02, but the sum is {p.sum():.6g}.")
    rescaled: Floats = p / divisor(p.sum())
    return rescaled


def weights(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Finite, non-negative weights, not all zero, broadcast to the cases."""
    w = positive(values, "weight", zero=True)
    if common_shape(weight=w.shape, cases=shape) != shape:
        raise InputError(f"weight has shape {w.shape}, but the cases have shape {shape}.")
    if not w.any():
        raise InputError("Every weight is 0, so there is nothing to average.")
    return np.broadcast_to(w, shape)


def common_shape(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the named ones broadcast to."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        sizes = listing(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"The shapes of the cases do not match: {sizes}.") from None


def outcome_codes(outcome: Array, count: int, labels: Sequence[Any] | None = None) -> Ints:
    """Outcomes as 0..count-1, in the order of ``labels`` if there are any."""
    if labels is None:
        if outcome.dtype.kind in "biuf":
            bad = ~((outcome >= 0) & (outcome < count))
            if outcome.dtype.kind == "f":
                bad |= outcome != np.floor(outcome)
            if not bad.any():
                return outcome.astype(np.intp, copy=False)
        else:
            return outcome_codes(outcome, count, range(count))
    else:
        position = {label: code for code, label in enumerate(labels)}
        if not len(position) == len(labels) == count:
            raise InputError(f"labels must name {count} different outcomes, not {list(labels)}.")
        keyed = {label_key(label): code for label, code in position.items()}
        found = [
            position[value] if value in position else keyed.get(label_key(value), -1)
            for value in outcome.ravel().tolist()
        ]
        codes = np.array(found, dtype=np.intp).reshape(outcome.shape)
        bad = codes < 0
        if not bad.any():
            return codes
    raise InputError(
        f"outcome must be one of {listing(map(repr, range(count) if labels is None else labels))}"
        f", but holds {first(bad, outcome)}. labels= names the outcomes, in the order of the "
        "forecast's columns."
    )


def _events(outcome: Array, event: Any) -> Ints:
    """Binary outcomes as 0 and 1, read as a table's column would be."""
    if event is None and outcome.dtype.kind in "biuf" and ((outcome == 0) | (outcome == 1)).all():
        return outcome.astype(np.intp, copy=False)
    values = Table.of({"outcome": outcome.ravel()}).binary("outcome", event=event)
    return outcome_codes(values.reshape(outcome.shape), 2)


def headings(frame: Any) -> list[Any]:
    """The names of a data frame's columns; none for an array."""
    return list(getattr(frame, "column_names", getattr(frame, "columns", ())))


def column_names(frame: Any) -> list[str] | None:
    """The names of a data frame's columns, if they are all text."""
    names = headings(frame)
    return names if names and all(isinstance(name, str) for name in names) else None


def labels_among(names: Sequence[Any], outcomes: Iterable[Any]) -> tuple[Any, ...] | None:
    """A forecast's column names as labels, if outcomes bear them.

    Names for 0..K-1, such as yes and no, go in that order, so that the event is still 1 or yes.
    """
    named = {label_key(name): name for name in names}
    if named.keys().isdisjoint(map(label_key, outcomes)):
        return None
    codes = range(len(names))
    return tuple(map(named.get, codes) if named.keys() == set(codes) else names)


def implied(names: Sequence[str], outcomes: Iterable[Any]) -> tuple[Sequence[str] | None, Any]:
    """The ``labels`` or ``event`` that a binary rule implies, if outcomes are in its words."""
    words = {key for key in map(label_key, names) if isinstance(key, str)}
    if len(names) != 2 or words.isdisjoint(map(label_key, outcomes)):
        return None, None
    # A rule that names only its event leaves the data to name the other outcome.
    return (None, names[1]) if names[0] == f"not {names[1]}" else (names, None)


def _in_order(p: Floats, names: Sequence[Any], labels: Sequence[Any]) -> Floats:
    """The columns in the labels' order, if they are named after them."""
    own, wanted = [*map(label_key, names)], [*map(label_key, labels)]
    if own == wanted or set(own) != set(wanted) or len(set(own)) < len(own):
        return p
    return p[..., [own.index(key) for key in wanted]]


def outcome_array(values: ArrayLike) -> Array:
    """Outcomes of any type as an array, with NaN where they are masked."""
    if np.ma.is_masked(values):
        return numbers(values, "outcome")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("outcome must be a rectangular array.") from None


def cases(
    outcome: ArrayLike, forecast: ArrayLike, labels: Sequence[Any] | None, event: Any
) -> tuple[Ints, Floats]:
    """Outcome codes and probabilities of one shape, plus a last axis if they are categorical."""
    y, p = outcome_array(outcome), numbers(forecast, "forecast")
    if event is not None and (labels is not None or p.ndim > y.ndim):
        raise InputError("event= goes with one probability a case; labels= names several outcomes.")
    if p.ndim > y.ndim + 1:
        raise InputError(
            f"forecast may have one more dimension than outcome, but their shapes are {p.shape} "
            f"and {y.shape}."
        )
    if p.ndim > y.ndim:
        p = distribution(p, "forecast")
        if names := headings(forecast):
            labels = labels_among(names, set(y.ravel().tolist())) if labels is None else labels
            p = p if labels is None else _in_order(p, names, labels)
        return _aligned(outcome_codes(y, p.shape[-1], labels), p)
    shape = common_shape(outcome=y.shape, forecast=p.shape)
    if p.ndim < y.ndim and shape != y.shape:  # A column against a row would score every pair.
        raise InputError(f"outcome has shape {y.shape} and forecast {p.shape}: flatten outcome.")
    codes = _events(y, event) if labels is None else outcome_codes(y, 2, labels)
    return np.broadcast_to(codes, shape), np.broadcast_to(probabilities(p, "forecast"), shape)


def log_weight_cases(outcome: ArrayLike, log_weights: ArrayLike) -> tuple[Ints, Floats]:
    """Outcome codes (...) and finite log-weights (..., K)."""
    values = numbers(log_weights, "log_weights")
    if values.ndim == 0 or values.shape[-1] < 2:
        raise InputError("The last axis of log_weights must run over two or more outcomes.")
    if not (finite := np.isfinite(values)).all():
        raise InputError(f"Log-weights must be finite, but hold {first(~finite, values)}.")
    return _aligned(outcome_codes(outcome_array(outcome), values.shape[-1]), values)


def _aligned(codes: Ints, values: Floats) -> tuple[Ints, Floats]:
    shape = common_shape(outcome=codes.shape, forecast=values.shape[:-1])
    return np.broadcast_to(codes, shape), np.broadcast_to(values, (*shape, values.shape[-1]))
