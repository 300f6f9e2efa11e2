"""Where the outcomes and forecasts are: the ways of naming them, turned into columns."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety.data.alignment import (
    check_indexes,
    has_columns,
    headings,
    stem_and_tail,
)
from propriety.data.frames import from_tensor
from propriety.data.levels import Levels, label_number
from propriety.data.table import Table
from propriety.forecasts.inputs import forms
from propriety.forecasts.inputs.forms import Form
from propriety.forecasts.inputs.matrices import (
    MatrixColumns,
    as_lists,
    holds_lists,
    padded,
    written_lists,
)
from propriety.forecasts.inputs.unchecked import Source
from propriety.rules import classes
from propriety.rules.inputs import SUM_TOLERANCE


def is_frame(value: object) -> bool:
    """Whether this has named columns of its own."""
    return isinstance(value, Table) or has_columns(value)


def base_table(data: Any, outcome: Any) -> Table:
    """The user's table, or with arrays alone a table of no columns that numbers their rows."""
    if data is not None:
        return Table.of(data)
    require_data(Table({}), outcome)
    if isinstance(outcome, Mapping):
        return Table.of(outcome).select([])
    try:
        return Table({}, rows=range(len(outcome)))
    except TypeError:
        raise InputError(f"outcome must have one value a case, but it is {outcome!r}.") from None


def require_data(table: Table, spec: Any) -> None:
    """Refuse a column's name where no table was given."""
    if isinstance(spec, str) and not table.names and table.source is None:
        raise InputError(f"{spec!r} names a column, so give its table too, as data=.")


def as_names(table: Table, spec: Any) -> Any:
    """Whole numbers that name columns, as pandas allows, as the text that the table has."""

    def names_column(item: Any) -> bool:
        return isinstance(item, int | np.integer) and str(item) in table

    if isinstance(spec, Form):
        return spec
    if isinstance(spec, Mapping):
        return {key: as_names(table, item) for key, item in spec.items()}
    if isinstance(spec, list | tuple) and 0 < len(spec) != len(table):
        return [str(item) if names_column(item) else item for item in spec]
    return str(spec) if names_column(spec) else spec


def column(table: Table, spec: Any, name: str) -> Table:
    """One column, by its name or as an array."""
    require_data(table, spec)
    return table.column(spec, name)


def is_names(table: Table, spec: Any) -> bool:
    """Whether a list names columns, and is not itself a column of text."""
    if not (table.names and isinstance(spec, list | tuple) and spec):
        return False
    if not all(isinstance(item, str) for item in spec):
        return False
    return len(spec) != len(table) or all(item in table for item in spec)


def columns(table: Table, spec: Any, name: str) -> Table:
    """One or more columns, by their names or as an array or frame."""
    if is_names(table, spec):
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
    Levels.given([label for label, _ in pairs])
    return {label: name for label, name in pairs}  # noqa: C416


def _has_pairs(table: Table, spec: Any) -> bool:
    return isinstance(spec, str) and "=" in spec and spec not in table


def parameter(table: Table, spec: Any, name: str) -> Table:
    """A column, or one number for every case."""
    if isinstance(spec, str) and spec not in table and label_number(spec) is not None:
        spec = float(spec)
    if not isinstance(spec, str) and np.shape(spec := from_tensor(spec)) in ((), (1,)):
        spec = np.broadcast_to(np.asarray(spec, float), len(table))
    return column(table, spec, name)


def _listed(table: Table, text: str) -> list[str]:
    """The columns in ``A,B`` or in a pattern such as ``member_*``."""
    parts = [text] if text in table else map(str.strip, text.split(","))
    return [name for part in parts for name in table.matching(part) or [part]]


def _require_only_draws(table: Table, text: str) -> None:
    """Ask about a column such as ``run_id`` or ``run_mean`` among ``run_1``, ``run_2``, ..."""
    for pattern in map(str.strip, text.split(",")):
        narrow = "[0-9]*".join(pattern.rsplit("*", 1))
        numbered = set(table.matching(narrow))
        others = [name for name in table.matching(pattern) if name not in numbered]
        if 0 < len(others) < len(numbered) and "[0-9]" not in pattern:
            raise InputError(
                f"{pattern!r} matches {len(numbered):,} numbered columns, and also "
                f"{listing(map(repr, others))}, which may hold no draws. Write samples({narrow}) "
                f"for the numbered ones, or samples({narrow},{others[0]}) to add another."
            )


def _written_form(table: Table, spec: Any) -> Form | None:
    """The form that text such as ``poisson(MEAN)`` or ``logits(z_*)`` names."""
    found = forms.written(spec) if isinstance(spec, str) and spec not in table else None
    if found is None or (form := found[1]).kind not in forms.FAMILIES:
        return found[1] if found else None
    wanted, given = forms.FAMILIES[form.kind], _listed(table, form.values)
    if len(given) != len(wanted):
        raise InputError(
            f"Write {form.kind}({','.join(wanted)}), with columns or numbers, not {spec!r}."
        )
    return Form(form.kind, dict(zip(map(str.lower, wanted), given, strict=True)))


def _in_form(table: Table, form: Form, name: str) -> Source:
    values = form.values
    if form.kind in forms.COUNTS:
        found = [parameter(table, one, f"{name}: {key}") for key, one in values.items()]
        return Source(tuple(found), form=form)
    if isinstance(values, str) and not _has_pairs(table, values):
        require_data(table, values)
        names = _listed(table, values)
        if form.kind == "samples" and values not in table:
            _require_only_draws(table, values)
        values = table.select(names) if names[1:] else names[0]
    return replace(source(table, values, name), form=form)


def source(table: Table, spec: Any, name: str) -> Source:
    """A column, ``label=COL`` pairs, a mapping from labels to columns, names, or an array."""
    if name != "outcome" and (form := forms.form_of(spec) or _written_form(table, spec)):
        return _in_form(table, form, name)
    if _has_pairs(table, spec):
        spec = _pairs(spec)
    if holds_lists(spec):
        check_indexes(table, spec)
        spec = as_lists(spec)
    elif isinstance(spec, str) and name != "outcome":
        spec = written_lists(column(table, spec, name)) or spec
    spec = from_tensor(spec)
    if isinstance(spec, Mapping):
        check_indexes(spec)
        found = tuple(column(table, one, f"{name}[{label}]") for label, one in spec.items())
        return Source(found, Levels.given(spec).labels)
    if is_frame(spec) or is_names(table, spec):
        frame = columns(table, spec, name)
        return Source(tuple(frame.select([one]) for one in frame.names), hints=frame.names)
    if isinstance(spec, numbers.Real) and name == "outcome":
        raise InputError(f"outcome must name a column or have a value a case, but it is {spec!r}.")
    if isinstance(spec, numbers.Real):
        spec = np.broadcast_to(float(spec), len(table))
    nested = (
        isinstance(spec, list | tuple)
        and spec
        and np.ndim(next((x for x in spec if x is not None), 0)) > 0
    )
    if not nested and getattr(spec, "ndim", 1) != 2:
        return Source((column(table, spec, name),))
    try:
        matrix = np.asanyarray(spec)
    except ValueError:
        if name == "outcome":
            raise InputError(f"Every row of {name} needs the same number of values.") from None
        return Source(MatrixColumns(table, padded(spec, name), name), ragged=True)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"{name} must have one row a case, but its shape is {matrix.shape}.")
    each = MatrixColumns(table, matrix, name)
    plain = type(matrix) is np.ndarray and matrix.dtype.kind in "biuf"
    return Source(each, None, tuple(headings(spec)), matrix if plain and len(each) > 1 else None)


def _sums_to_one(frame: Table, *wholes: float) -> bool:
    """Whether a frame's columns are one forecaster's probabilities of several outcomes."""
    values = np.reshape(
        [frame.numbers(name, strict=False) for name in frame], (-1, len(frame) or 1)
    )
    total, complete = np.nansum(values, axis=0), np.isfinite(values).all(axis=0)
    near = np.any([np.abs(total / whole - 1) <= SUM_TOLERANCE for whole in wholes], axis=0)
    # Forecasters who skip cases may share so few that those sum to 1 by chance.
    filled = len(frame) - np.all([frame.missing(name) for name in frame], axis=0).sum()
    enough = (near & complete).sum() > 0.9 * max(complete.sum(), filled / 2)
    ragged = (near & (np.isfinite(values).sum(axis=0) > 1)).sum() > 0.9 * filled
    return len(frame.names) > 1 and bool(enough or ragged)


def _named(table: Table, text: str) -> tuple[str, str]:
    """A forecaster's name and columns, from ``COL`` or ``[NAME:]label=COL,label=COL``."""
    if text not in table and (found := forms.written(text)):
        return found[0] or text, text
    if not _has_pairs(table, text):
        return column(table, text, "forecast").names[0], text
    name, colon, _ = text.partition("=")[0].rpartition(":")
    if colon:
        return name.strip(), text[len(name) + 1 :]
    return "/".join(map(table.resolve, _pairs(text).values())), text


def forecasters(table: Table, forecast: Any, labelled: bool) -> dict[str, Source]:
    """Each forecaster's columns, by name; ``labelled`` says that ``labels=`` was given."""
    named: list[tuple[str, Any]]
    if forms.form_of(forecast):
        named = [("forecast", forecast)]
    elif isinstance(forecast, str):
        named = _each_named(table, [forecast])
    elif isinstance(forecast, Mapping):
        named = [(str(name), spec) for name, spec in forecast.items()]
    elif _are_specs(table, forecast):
        named = _each_named(table, map(str, forecast))
    elif is_frame(forecast) and not labelled and not _sums_to_one(frame := Table.of(forecast), 1):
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
        whole = whole or forms.written(text) is not None
        named += [_named(table, part) for part in ([text] if whole else text.split(","))]
    return named


def joined(
    found: dict[str, Source], truth: Source, labels: Sequence[Any] | None, summing: bool = True
) -> dict[str, Source]:
    """Columns that sum to 1 and are named after the outcomes, as the one forecaster they are.

    Names may share a stem, as do ``p0`` and ``p1``; each stem is then a forecaster. Logits and odds
    are not ``summing``, and are joined by their names alone.
    """
    if len(found) < 2 or any(len(one.columns) > 1 or one.form for one in found.values()):
        return found
    head = slice(1000)
    seen = truth.seen(head) if labels is None else Levels.given(labels)
    words = [label for label in seen if isinstance(label, str)] if len(seen) <= len(found) else []

    def spaced(name: str) -> str:
        """A name such as ``PSH`` as ``PS_H``, if each outcome has its column after that stem."""
        for label in words if len(words) > 2 else ():
            stem = name.removesuffix(label)
            if stem != name and stem[-1:].isalpha() and all(stem + x in found for x in words):
                return f"{stem}_{label}"
        return name

    heading = {name: spaced(name) for name in found}

    def as_one(names: list[str], named: bool) -> Source | None:
        hints = tuple(heading[name] for name in names)
        if len(names) < 2 or not (named or classes.labels_among(hints, seen)):
            return None
        parts = tuple(found[name].columns[0] for name in names)
        values = [part.take(head).numbers(part.names[0], strict=False) for part in parts]
        whole = not summing or _sums_to_one(Table(dict(enumerate(values))), 1, 100)
        return Source(parts, hints=hints) if whole else None

    counted = len(found) == len(seen) and (labels is not None or len(truth.columns) > 1)
    if everything := as_one([*found], counted and (summing or len(found) > 2)):
        return {"forecast": everything}
    stems: dict[str, list[str]] = {}
    for name in found:
        stems.setdefault(stem_and_tail(heading[name])[0], []).append(name)
    if len(stems) == 1:  # They have just been tried as one.
        return found
    ones = {stem: as_one(names, False) for stem, names in stems.items() if stem not in found}
    forecasters = {}
    for name, own in found.items():
        stem = stem_and_tail(heading[name])[0]
        one = ones.get(stem)
        forecasters[(stem or "forecast") if one else name] = one or own
    return forecasters


def columns_named(
    outcome: str, forecast: Sequence[str] | None, *others: str | Sequence[str] | None
) -> list[str] | None:
    """The only columns that a reader need load for these names, or None if it must load all."""
    # Only the table can tell whether text with a comma is one name or a list.
    if not forecast or any(set(text) & set(",=(") for text in [outcome, *forecast]):
        return None
    more = ([one] if isinstance(one, str) else one for one in others if one)
    return [outcome, *forecast, *(name for names in more for name in names)]
