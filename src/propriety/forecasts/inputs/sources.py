"""Where the outcomes and forecasts are: the ways of naming them, turned into columns."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.types import Array
from propriety.data.table import Table, check_indexes, label_key
from propriety.rules.inputs import SUM_TOLERANCE, labels_among


@dataclass(frozen=True)
class Source:
    """The unchecked columns of one forecaster, or of the outcome.

    Attributes:
        columns: One-column tables: one in all, or one for each outcome.
        labels: The outcome that each column stands for, if the user said.
        hints: The names of a frame's columns, which may be labels too.
        matrix: The columns side by side, if they arrived so as numbers.
    """

    columns: tuple[Table, ...]
    labels: tuple[Any, ...] | None = None
    hints: tuple[str, ...] | None = None
    matrix: Array | None = None

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.names[0] for column in self.columns]

    def labelled(self, labels: Sequence[Any]) -> Source:
        """The same columns, tied to these labels, so that they follow if the labels move."""
        if len(self.columns) == 1:
            return self
        return Source(self.ordered(labels, "each forecast").columns, tuple(labels))

    def ordered(self, labels: Sequence[Any], owner: str) -> Source:
        """The same columns, in the order of these labels."""
        wanted = [label_key(label) for label in labels]
        own = [label_key(label) for label in self.labels or self.hints or ()]
        if self.labels is None and set(own) != set(wanted):
            own = wanted
        if len(self.columns) != len(wanted) or set(own) != set(wanted):
            has = listing(self.labels) if self.labels else plural(len(self.columns), "column")
            raise InputError(
                f"The outcomes are {listing(labels)}, so {owner} needs a column for each, but it "
                f"has {has}."
            )
        return self if own == wanted else Source(tuple(self.columns[own.index(k)] for k in wanted))


def is_frame(value: object) -> bool:
    """Whether this has named columns of its own."""
    return isinstance(value, Table) or hasattr(value, "columns")


def base_table(data: Any, outcome: Any) -> Table:
    """The user's table, or with arrays alone a table of no columns that numbers their rows."""
    if data is not None:
        return Table.of(data)
    if isinstance(outcome, str):
        raise _needs_data(outcome)
    if isinstance(outcome, Mapping):
        return Table.of(outcome).select([])
    try:
        return Table({}, rows=range(len(outcome)))
    except TypeError:
        raise InputError(f"outcome must have one value a case, but it is {outcome!r}.") from None


def _needs_data(name: str) -> InputError:
    return InputError(f"{name!r} names a column, so give its table too, as data=.")


def column(table: Table, spec: Any, name: str) -> Table:
    """One column, by its name or as an array."""
    if isinstance(spec, str) and not table.names and table.source is None:
        raise _needs_data(spec)
    return table.column(spec, name)


def _is_names(table: Table, spec: Any) -> bool:
    """Whether a list names columns, and is not itself a column of text."""
    if not (table.names and isinstance(spec, list | tuple) and spec):
        return False
    if not all(isinstance(item, str) for item in spec):
        return False
    return len(spec) != len(table) or all(item in table for item in spec)


def columns(table: Table, spec: Any, name: str) -> Table:
    """One or more columns, by their names or as an array or frame."""
    if _is_names(table, spec):
        return table.select(spec)
    if is_frame(spec):
        check_indexes(table, spec)
        frame = Table.of(spec)
        column(table, np.empty(len(frame), bool), name)  # Refuses another length.
        return frame
    return column(table, spec, series_name(spec, name))


def series_name(spec: Any, default: str) -> str:
    """The name that a series carries, or else the default."""
    name = getattr(spec, "name", None)
    return name if name and isinstance(name, str) else default


def _pairs(text: str) -> dict[str, str]:
    """The labels and columns of ``home=COL,draw=COL,away=COL``."""
    pairs = [[word.strip() for word in part.split("=", 1)] for part in text.split(",")]
    if len(pairs) < 2 or not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise InputError(
            f"{text!r} is neither a column nor two or more outcomes with their columns, written "
            "as home=COL,draw=COL,away=COL."
        )
    distinct([label for label, _ in pairs])
    return {label: name for label, name in pairs}  # noqa: C416


def distinct(labels: Sequence[Any]) -> tuple[Any, ...]:
    """Labels, refused unless they name two or more different outcomes."""
    if isinstance(labels, str) or not 2 <= len(set(map(label_key, labels))) == len(labels):
        raise InputError(f"The labels must name two or more different outcomes, not {labels!r}.")
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def _has_pairs(table: Table, spec: Any) -> bool:
    return isinstance(spec, str) and "=" in spec and spec not in table


def source(table: Table, spec: Any, name: str) -> Source:
    """A column, ``label=COL`` pairs, a mapping from labels to columns, names, or an array."""
    if _has_pairs(table, spec):
        spec = _pairs(spec)
    if isinstance(spec, Mapping):
        check_indexes(spec)
        found = tuple(column(table, one, f"{name}[{label}]") for label, one in spec.items())
        return Source(found, distinct(list(spec)))
    if is_frame(spec) or _is_names(table, spec):
        frame = columns(table, spec, name)
        return Source(tuple(frame.select([one]) for one in frame.names), hints=frame.names)
    if isinstance(spec, numbers.Real):
        spec = np.broadcast_to(float(spec), len(table))
    nested = isinstance(spec, list | tuple) and spec and np.ndim(spec[0]) > 0
    if not nested and getattr(spec, "ndim", 1) != 2:
        return Source((column(table, spec, name),))
    try:
        matrix = np.asanyarray(spec)
    except ValueError:
        raise InputError(f"Every row of {name} needs the same number of values.") from None
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"{name} must have one row a case, but its shape is {matrix.shape}.")
    found = tuple(column(table, one, f"{name}[{k}]") for k, one in enumerate(matrix.T))
    plain = type(matrix) is np.ndarray and matrix.dtype.kind in "biuf"
    return Source(found, matrix=matrix if plain and len(found) > 1 else None)


def _sums_to_one(frame: Table) -> bool:
    """Whether a frame's columns are one forecaster's probabilities of several outcomes."""
    total = sum((frame.numbers(name, strict=False) for name in frame), np.zeros(len(frame)))
    near = np.abs(total - 1) <= SUM_TOLERANCE
    return len(frame.names) > 1 and bool(near.sum() > 0.9 * np.isfinite(total).sum())


def _named(table: Table, text: str) -> tuple[str, str]:
    """A forecaster's name and columns, from ``COL`` or ``[NAME:]label=COL,label=COL``."""
    if not _has_pairs(table, text):
        return column(table, text, "forecast").names[0], text
    name, colon, _ = text.partition("=")[0].rpartition(":")
    if colon:
        return name.strip(), text[len(name) + 1 :]
    return "/".join(map(table.resolve, _pairs(text).values())), text


def forecasters(table: Table, forecast: Any, labelled: bool) -> dict[str, Source]:
    """Each forecaster's columns, by name; ``labelled`` says that ``labels=`` was given."""
    named: list[tuple[str, Any]]
    if isinstance(forecast, str):
        named = _each_named(table, [forecast])
    elif isinstance(forecast, Mapping):
        named = [(str(name), spec) for name, spec in forecast.items()]
    elif _are_specs(table, forecast):
        named = _each_named(table, map(str, forecast))
    elif is_frame(forecast) and not labelled and not _sums_to_one(frame := Table.of(forecast)):
        frame = columns(table, frame, "forecast")
        return {name: Source((frame.select([name]),)) for name in frame}
    else:
        named = [(series_name(forecast, "forecast"), forecast)]
    names = [name for name, _ in named]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give one or more forecasters, each once, but got {names}.")
    return {name: source(table, spec, name) for name, spec in named}


def _are_specs(table: Table, items: Any) -> bool:
    """Whether this is a list of names, or an array of them such as ``frame.columns[1:]``."""
    array = getattr(items, "ndim", 0) == 1 and len(items) != len(table)
    if not (table.names and (array or isinstance(items, list | tuple))):
        return False
    return all(isinstance(item, str) for item in items)


def _each_named(table: Table, texts: Iterable[str]) -> list[tuple[str, str]]:
    """As ``_named``, where ``A,B`` may also stand for two columns."""
    named = []
    for text in texts:
        whole = "=" in text or text in table or not any(part in table for part in text.split(","))
        named += [_named(table, part) for part in ([text] if whole else text.split(","))]
    return named


def joined(found: dict[str, Source], truth: Source) -> dict[str, Source]:
    """Columns that are named after the outcomes and sum to 1, as the one forecaster they are."""
    if len(found) < 2 or any(len(one.columns) > 1 for one in [truth, *found.values()]):
        return found
    parts, head = tuple(one.columns[0] for one in found.values()), slice(1000)
    if labels_among([*found], truth.columns[0].take(head).categories(truth.names[0])[1]) is None:
        return found
    values = [part.take(head).numbers(part.names[0], strict=False) for part in parts]
    if not _sums_to_one(Table(dict(enumerate(values)))):
        return found
    return {"forecast": Source(parts, hints=tuple(found))}


def columns_named(
    outcome: str, forecast: Sequence[str] | None, *others: str | Sequence[str] | None
) -> list[str] | None:
    """The only columns that a reader need load for these names, or None if it must load all."""
    # Only the table can tell whether text with a comma is one name or a list.
    if not forecast or any("," in text or "=" in text for text in [outcome, *forecast]):
        return None
    more = ([one] if isinstance(one, str) else one for one in others if one)
    return [outcome, *forecast, *(name for names in more for name in names)]
