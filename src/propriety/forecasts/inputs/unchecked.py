"""The columns of a forecaster or of the outcome, unchecked, and the outcomes that they name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.types import Array
from propriety.data.alignment import (
    by_name,
    tails_of,
)
from propriety.data.levels import Levels, truths
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.forecasts.inputs.forms import COUNTS, Form
from propriety.rules import classes


@dataclass(frozen=True)
class Source:
    """The unchecked columns of one forecaster, or of the outcome.

    Attributes:
        columns: One-column tables: one in all, or one for each outcome.
        labels: The outcome that each column stands for, if the user said.
        hints: The names of a frame's columns, which may be labels too.
        matrix: The columns side by side, if they arrived so as numbers.
        form: What the columns hold, if not probabilities. They may then be draws or parameters.
        ragged: Whether the rows arrived with different lengths, and were padded with gaps.
    """

    columns: Sequence[Table]
    labels: tuple[Any, ...] | None = None
    hints: tuple[Any, ...] | None = None
    matrix: Array | None = None
    form: Form | None = None
    ragged: bool = False

    @property
    def kind(self) -> str:
        """The name of the form."""
        return "probabilities" if self.form is None else self.form.kind

    @property
    def drawn(self) -> bool:
        """Whether the columns are draws, and so stand for no outcome in particular."""
        return self.kind == "samples"

    @property
    def counted(self) -> bool:
        """Whether the form itself says that the forecasts are of counts."""
        return self.form is not None and (self.kind in COUNTS or self.form.counts)

    def numbers(self) -> Array:
        """The columns side by side, with NaN for a gap."""
        if self.matrix is not None:
            return self.matrix
        return np.stack([column.numbers(column.names[0]) for column in self.columns], axis=-1)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.names[0] for column in self.columns]

    def seen(self, rows: Any = slice(None)) -> Levels:
        """The outcomes in these rows of one column, or the names of one-hot columns."""
        if len(self.columns) > 1:
            names = self.hints or ()
            return Levels(self.labels or tuple(tails_of(names)) or names, "listed")
        return Levels.of(self.columns[0].take(rows), self.names[0])[1]

    def ordered(self, levels: Levels, owner: str) -> Source:
        """The same columns, in the order of these outcomes."""
        order = levels.arrange(self.labels) if self.labels else None
        if len(self.columns) != len(levels) or (self.labels and not order):
            has = listing(self.labels) if self.labels else plural(len(self.columns), "column")
            raise InputError(
                f"The outcomes are {listing(levels)}, so {owner} needs a column for each, but it "
                f"has {has}."
            )
        return self.take(
            order or by_name(self.hints or (), levels.labels, f"The columns of {owner}")
        )

    def take(self, order: list[int] | None) -> Source:
        """The columns in this order, if there is one, without names to be matched again."""
        if order is None or order == sorted(order):
            return replace(self, labels=None, hints=None)
        moved = tuple(self.columns[k] for k in order)
        return replace(self, columns=moved, labels=None, hints=None, matrix=None)


def levels_named(truth: Source, forecasts: Sequence[Source]) -> Levels | None:
    """The outcomes that were written beside columns, or that columns are named after."""
    written = [source.labels for source in forecasts if source.labels]
    written = written or ([truth.labels] if truth.labels else [])
    hints = [source.hints for source in forecasts if source.hints and len(source.hints) > 1]
    if written and len(written[0]) == 2:
        return Levels(written[0])  # The second is the event.
    if not written and not hints:
        return None
    seen = truth.seen()
    if written:
        agreed = all(Levels(written[0]).arrange(x) == [*range(len(x))] for x in written)
        return classes.in_order(written[0], seen, "given" if agreed else "listed")
    labels = next(filter(None, (classes.labels_among(names, seen) for names in hints)), None)
    return None if labels is None else classes.in_order(labels, seen, "listed")


def levels_drawn(truth: Source, drawn: Iterable[Source], event: Any) -> Levels:
    """The outcomes that occur, or that any draw has. Of two, the event is second."""
    columns = [column for source in drawn for column in source.columns]
    levels = sum((Levels.of(column, column.names[0])[1] for column in columns), truth.seen())
    if event is None and None not in truths(levels.labels):
        return Levels((0, 1))
    if levels.scale:
        return Levels(levels.scale, levels.order)
    if len(levels) == 2 and levels.find(event) is not None:
        return Levels(levels.labels[::-1] if levels.find(event) == 0 else levels.labels)
    Levels.given(levels, "outcomes and draws, or --labels (labels=),")
    return levels


def alike(found: dict[str, Source], screen: Screen) -> dict[str, Source]:
    """Frames that share names which the outcomes do not bear, all in the order of the first."""
    named = {name: s.hints for name, s in found.items() if s.hints and len(s.hints) > 1}
    first, lined_up = next(iter(named), ""), dict(found)
    for name, hints in named.items():
        order = by_name(hints, named[first], f"The columns of {name!r}")
        if order and order != sorted(order):
            lined_up[name] = replace(found[name].take(order), hints=named[first])
            screen.remarks.append(
                f"The outcomes 0, 1, ... were taken to be {listing(named[first])}, as in "
                f"{first!r}; {name!r} has those columns in another order."
            )
    return lined_up
