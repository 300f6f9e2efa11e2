"""Checks on the arrays that a rule is given."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.alignment import by_name, headings, index_of
from propriety.data.frames import from_tensor
from propriety.data.levels import Levels, events
from propriety.data.table import Table
from propriety.rules import classes

# Published probabilities are rounded, so their sum may miss 1 by this much. The small extra lets
# a decimal sum of exactly 0.98 pass in binary arithmetic, in single precision too.
SUM_TOLERANCE = 0.02 + 1e-6
# Arithmetic such as 1 - 0.9 - 0.1 may leave a probability this far outside [0, 1].
ROUNDING = 1e-9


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
        return np.asarray(from_tensor(values), dtype=float)
    except (TypeError, ValueError) as error:
        advice = " Give it as pr.forecasts.distribution(frozen)." * hasattr(values, "dist")
        raise InputError(
            f"{name} must be a rectangular array of numbers: {error}.{advice}"
        ) from None


def snapped(p: Floats) -> Floats:
    """These numbers, with those that only rounding has put outside [0, 1] moved to its ends."""
    return np.where((p >= -ROUNDING) & (p <= 1 + ROUNDING), np.clip(p, 0, 1), p)


def as_written(p: Array) -> Floats:
    """Probabilities as float64, with the round numbers that a lower precision stands for restored.

    The nearest float32 to 0.3 is above 0.3, and would act at a threshold of 0.3. So a float32 that
    is the nearest to a multiple of 1/30,000 (four decimals, or thirds) becomes that multiple, as
    does a float16 for 1/300. This keeps the values' order, and merges none.
    """
    wide = p.astype(float, copy=False)
    if p.dtype not in (np.float16, np.float32):
        return wide
    steps = 300 if p.dtype == np.float16 else 30_000
    nearest = np.rint(wide * steps) / steps
    return np.where(nearest.astype(p.dtype) == p, nearest, wide)


def with_round_numbers(values: Any) -> Any:
    """``as_written`` for an array or series in low precision; anything else as it is."""
    array = np.asanyarray(values) if hasattr(values, "dtype") else None
    if array is None or array.dtype not in (np.float16, np.float32):
        return values
    written = as_written(array)
    return values.astype(float) * 0 + written if index_of(values) is not None else written


def other_scales(least: float, most: float, whole: bool) -> str:
    """Every scale on which numbers of this range could be forecasts, with the way to convert it."""
    fits = {
        "percentages (use --percent or percent=True, or divide by 100)": least >= 0
        and 1 < most <= 100,
        "decimal odds (use --odds or pr.forecasts.odds)": 1 <= least < most,
        "counts of an ensemble's members (divide by its size)": whole and least >= 0 and most > 1,
        "log-odds (use --logits or pr.forecasts.logits)": -50 < least < 0
        and most < 50
        and not whole,
    }
    scales = [scale for scale, fit in fits.items() if fit]
    return f"The values could be {', or '.join(scales)}." if scales else ""


def probabilities(values: ArrayLike, name: str) -> Floats:
    """Numbers in [0, 1], none of them missing."""
    p = numbers(values, name)
    if p.size and not (p.min() >= 0 and p.max() <= 1):
        p = snapped(p)
        if (bad := ~((p >= 0) & (p <= 1))).any():
            advice = ""
            if np.isnan(p).any():
                advice = "pr.evaluate drops and counts cases with missing values."
            elif 2 * bad.sum() > p.size or p.max() >= 2:
                advice = other_scales(p.min(), p.max(), bool((p == np.floor(p)).all()))
            raise InputError(
                f"{name} must lie in [0, 1], but holds {first(bad, p)}. {advice}".strip()
            )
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
            f"sum to {first(bad, total)}. pr.evaluate takes pr.forecasts.weights(x)."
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


def require_level(level: object) -> None:
    """Refuse a coverage that no interval here can honour."""
    if not isinstance(level, int | float) or not 0.5 <= level <= 0.999:
        raise InputError(f"--level (level=) must lie between 0.5 and 0.999, not {level!r}.")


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
    if labels is None and outcome.dtype.kind in "biuf":
        bad = ~((outcome >= 0) & (outcome < count))
        if outcome.dtype.kind == "f":
            bad |= outcome != np.floor(outcome)
        if not bad.any():
            return outcome.astype(np.intp, copy=False)
    else:
        labels = range(count) if labels is None else labels
        if len(labels) != count:
            raise InputError(f"labels must name {count} different outcomes, not {list(labels)}.")
        cells = outcome.ravel().tolist()
        found = list(dict.fromkeys(cells))
        position = dict(zip(found, Levels.given(labels).match(found).tolist(), strict=True))
        codes = np.array([position[cell] for cell in cells], np.intp).reshape(outcome.shape)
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
    return _labelled_events(outcome.ravel(), event).reshape(outcome.shape)


def holds_labels(outcome: Any) -> bool:
    """Whether this is a series of text or categories, which is slow to turn into an array."""
    if isinstance(outcome, np.ndarray) or len(getattr(outcome, "shape", ())) != 1:
        return False
    return str(getattr(outcome, "dtype", "")).lower().startswith(("str", "categor", "enum"))


def _labelled_events(outcome: Any, event: Any) -> Ints:
    table = Table({"outcome": outcome})
    values, needed = events(table, "outcome", event)
    if (stray := np.isnan(values) & ~table.missing("outcome")).any():
        raise table.refusal("outcome", stray, needed, "")
    return outcome_codes(values, 2)


def column_names(frame: Any) -> list[str] | None:
    """The names of a data frame's columns, if they are all text."""
    names = headings(frame)
    return names if names and all(isinstance(name, str) for name in names) else None


def by_class(outcome: Any, values: Any, labels: Sequence[Any] | None) -> tuple[Any, Levels | None]:
    """Values with a named last axis, in the order of the outcomes; and those, if it names them."""
    if type(values) is np.ndarray:
        return values, None
    names = headings(values)
    if not names and index_of(values) is not None and not np.ndim(outcome):
        names = list(index_of(values))  # A series holds one case's probabilities.
    if not names or np.ndim(values) <= (y := outcome_array(outcome)).ndim:
        return values, None
    if labels is None:
        seen = Levels.of(Table({"y": outcome if y.ndim == 1 else y.ravel()}), "y")[1]
        labels = classes.labels_among(names, seen)
        if labels is None:
            return values, None
        levels = classes.in_order(labels, seen, "listed")
    else:
        levels = Levels.given(labels)
    order = by_name(names, levels.labels, "The columns of forecast")
    return values if order is None else numbers(values, "forecast")[..., order], levels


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
    if labels is None and holds_labels(outcome) and len(np.shape(forecast)) == 1:
        outcome, event = _labelled_events(outcome, event), None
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
        return _aligned(outcome_codes(y, p.shape[-1], labels), p)
    shape = common_shape(outcome=y.shape, forecast=p.shape)
    if p.ndim < y.ndim and shape != y.shape:  # A column against a row would score every pair.
        raise InputError(f"outcome has shape {y.shape} and forecast {p.shape}: flatten outcome.")
    codes = _events(y, event) if labels is None else outcome_codes(y, 2, labels)
    return np.broadcast_to(codes, shape), np.broadcast_to(probabilities(p, "forecast"), shape)


def log_weight_cases(outcome: ArrayLike, log_weights: ArrayLike) -> tuple[Ints, Floats]:
    """Outcome codes (...) and finite log-weights (..., K)."""
    labels = None
    if names := headings(log_weights):  # The derivatives stay in the order of the columns.
        labels = classes.labels_among(names, Levels.sorted(set(np.ravel(outcome).tolist())))
    values = numbers(log_weights, "log_weights")
    if values.ndim == 0 or values.shape[-1] < 2:
        raise InputError("The last axis of log_weights must run over two or more outcomes.")
    if not (finite := np.isfinite(values)).all():
        raise InputError(f"Log-weights must be finite, but hold {first(~finite, values)}.")
    return _aligned(outcome_codes(outcome_array(outcome), values.shape[-1], labels), values)


def _aligned(codes: Ints, values: Floats) -> tuple[Ints, Floats]:
    shape = common_shape(outcome=codes.shape, forecast=values.shape[:-1])
    return np.broadcast_to(codes, shape), np.broadcast_to(values, (*shape, values.shape[-1]))
