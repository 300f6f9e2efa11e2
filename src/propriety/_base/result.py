"""What every result can do: print, convert, and offer its pictures to a report."""

from __future__ import annotations

import html
import math
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, dataclass_transform

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")
Record: TypeAlias = Mapping[str, Any]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def result(cls: type[T]) -> type[T]:
    """Make a ``Result`` a frozen, keyword-only dataclass that keeps its readable ``repr``."""
    return dataclass(frozen=True, kw_only=True, repr=False, eq=False)(cls)


def printable(text: str, stream: object) -> str:
    """Text with its control characters, and any that the stream cannot encode, spelt out."""
    text = re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def show(value: object) -> str:
    """A value as a reader wants it: six significant figures, and a dash for nothing."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value + 0.0:.6g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(show, value))
    return str(value)


@dataclass(frozen=True)
class Grid:
    """A table for people to read; the keys of its first row are its headings."""

    rows: Sequence[Record]
    title: str = ""

    def _columns(self) -> dict[str, bool]:
        """Each heading, and whether its column is text and so aligned to the left."""
        return {
            key: any(isinstance(row.get(key), str | list | tuple) for row in self.rows)
            for key in (self.rows[0] if self.rows else ())
        }

    def text(self) -> str:
        """Aligned plain text, never wrapped or cut."""
        from rich.cells import cell_len

        columns = []
        for key, left in self._columns().items():
            cells = [key, *(show(row.get(key)) for row in self.rows)]
            width = max(map(cell_len, cells))
            cells.insert(1, "-" * width)
            pads = [" " * (width - cell_len(cell)) for cell in cells]
            columns.append([c + p if left else p + c for c, p in zip(cells, pads, strict=True)])
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return "\n".join(filter(None, [self.title, *lines]))

    def html(self) -> str:
        """An HTML table with every cell escaped."""
        columns = self._columns()

        def line(tag: str, row: Record) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if left else "right"}">'
                f"{html.escape(show(row.get(key)))}</{tag}>"
                for key, left in columns.items()
            )
            return f"<tr>{''.join(cells)}</tr>"

        caption = f"<caption>{html.escape(self.title)}</caption>" if self.title else ""
        head = line("th", {key: key for key in columns})
        body = "".join(line("td", row) for row in self.rows)
        return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True)
class Picture:
    """A plot that a report can draw: a caption, a function of one Axes, and a size in inches."""

    caption: str
    draw: Callable[[Axes], object]
    size: tuple[float, float] = (7.0, 4.2)


@result
class Result(ABC):
    """A frozen record that prints as a table and converts to a data frame or to JSON's types.

    Attributes:
        notes: Remarks on the input and the method. The command line sends them to standard error.
    """

    notes: tuple[str, ...] = ()

    @abstractmethod
    def summary(self) -> Sequence[str | Grid]:
        """The paragraphs and tables that describe this result, with the verdict first."""

    @abstractmethod
    def records(self) -> Sequence[Record]:
        """The main table, a mapping a row."""

    def to_columns(self) -> dict[str, list[Any]]:
        """The main table, a list a column."""
        rows = self.records()
        keys = dict.fromkeys(key for row in rows for key in row)
        return {key: [row.get(key) for row in rows] for key in keys}

    def to_dict(self) -> dict[str, Any]:
        """Everything that ``--json`` prints, apart from the notes."""
        return {"records": list(self.records())}

    def pictures(self) -> Sequence[Picture]:
        """The plots that belong in this result's report."""
        return ()

    def main_picture(self) -> Picture | None:
        """The plot that ``--figure`` writes: by default, the first in the report."""
        return next(iter(self.pictures()), None)

    def to_save(self) -> object:
        """What ``--save`` writes: by default, this result."""
        return self

    def appendix(self) -> Result | str | None:
        """A further verdict that only the report shows, as it takes time to compute."""
        return None

    def to_frame(self, backend: Literal["polars", "pandas"] = "polars") -> Any:
        """The main table as a Polars or pandas data frame."""
        import narwhals

        return narwhals.from_dict(self.to_columns(), backend=backend).to_native()

    def text(self, *, notes: bool = True) -> str:
        """The summary as plain text."""
        parts = self._parts() if notes else self.summary()
        return "\n\n".join(part if isinstance(part, str) else part.text() for part in parts)

    def _parts(self) -> list[str | Grid]:
        return [*self.summary(), *(f"Note: {note}" for note in self.notes)]

    def __repr__(self) -> str:
        return printable(self.text(), sys.stdout)

    def _repr_html_(self) -> str:
        body = "".join(
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.html()
            for part in self._parts()
        )
        # The classes stop a notebook from typesetting users' dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
