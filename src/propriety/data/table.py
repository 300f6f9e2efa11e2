"""Named columns from a file, a data frame or arrays, and what their cells mean."""

from __future__ import annotations

import difflib
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.partitions import is_dask
from propriety._base.result import Grid
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.columns import (
    ArrayColumn,
    Column,
    Kind,
    TextColumn,
    stack_columns,
    to_column,
)

_WAYS_OUT = (
    "Correct the data, declare a code for missing values with --na VALUE (na= in read_table), or "
    "leave such rows out with --invalid drop (invalid='drop')."
)


def check_indexes(*objects: object) -> None:
    """Refuse pandas objects whose indexes disagree, since rows are matched by position.

    Mappings are searched for pandas values. Everything else is ignored.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    flat = [x for one in objects for x in (one.values() if isinstance(one, Mapping) else [one])]
    indexes = [x.index for x in flat if isinstance(x, pandas.Series | pandas.DataFrame)]
    indexes += [x._index for x in flat if isinstance(x, Table) and x._index is not None]
    for index in indexes[1:]:
        if not index.equals(indexes[0]):
            raise InputError(
                "Rows are matched by position, so pandas objects given together need the same "
                f"index, but one has {listing(indexes[0], 4)} and another {listing(index, 4)}. "
                "Line them up with .reindex() or .loc[], or pass .to_numpy() to match by position."
            )


class Table:
    """Named columns of one length, which know the lines of the file that they came from.

    ``read_table`` gives one, and ``Table.of`` makes one from data in memory. Arrays that its
    methods return may be the caller's own, so they must not be changed in place.

    Attributes:
        source: The file's name, or None for data in memory.
        notes: What the reader did that a user may want to know, such as skipping a title.
        left_out: How many rows of the file the reader left out, such as totals, by reason.
        dates: ``"dmy"`` or ``"mdy"``, if the user has said how to read 01/02/2024.
        unit: What ``row_numbers`` counts: ``"line"`` or ``"row"``.
        files: Each row's file, if several are read together, so that messages can name it.

    Examples:
        >>> table = Table.of({"Rain": ["yes", "no"], "p": ["25%", None]})
        >>> table.binary("rain"), table.numbers("p")
        (array([1., 0.]), array([0.25,  nan]))
    """

    def __init__(
        self,
        columns: Mapping[Any, Any],
        *,
        rows: Ints | range | None = None,
        unit: Literal["row", "line"] = "row",
        source: str | None = None,
        notes: Iterable[str] = (),
        left_out: Mapping[str, int] | None = None,
        dates: str | None = None,
        files: Array | None = None,
        index: Any = None,
    ) -> None:
        self._columns = {str(name): to_column(cells, str(name)) for name, cells in columns.items()}
        lengths = {name: len(column.cells) for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1:
            found = listing(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"Every column needs the same number of rows, but {found}.")
        self._rows = range(next(iter(lengths.values()), 0)) if rows is None else rows
        self.unit, self._index = unit, index
        self.source, self.notes, self.dates = source, tuple(notes), dates
        self.files, self.left_out = files, dict(left_out or {})

    @classmethod
    def of(cls, data: Any) -> Table:
        """A table of a data frame, a mapping of columns, or a 2-D array (named x0, x1, ...)."""
        if isinstance(data, Table):
            return data
        if isinstance(data, Mapping):
            if all(map(np.isscalar, data.values())):  # One row, as for a prediction.
                return cls({name: [value] for name, value in data.items()})
            check_indexes(data)
            indexes = (_index_of(column) for column in data.values())
            return cls(data, index=next((index for index in indexes if index is not None), None))
        if is_dask(data):
            data = data.compute()
        if not isinstance(data, np.ndarray | list | tuple):
            import narwhals

            try:
                frame = narwhals.from_native(data, pass_through=True)
            except narwhals.exceptions.DuplicateError as error:
                raise InputError(f"Each column needs its own name. {error}") from error
            if isinstance(frame, narwhals.LazyFrame):
                frame = frame.collect()
            if isinstance(frame, narwhals.DataFrame):
                columns = {column.name: column.to_native() for column in frame.iter_columns()}
                return cls(columns, index=_index_of(data))
        array = np.asanyarray(data, object if isinstance(data, list | tuple) else None)
        if array.dtype.names:
            return cls({name: array[name] for name in array.dtype.names})
        if array.ndim != 2:
            found = f"shape {array.shape}" if array.ndim else f"a {type(data).__name__}"
            raise InputError(
                "The data must be a data frame, a mapping of columns or a 2-D array, but "
                f"got {found}. To read a file, use read_table(path)."
            )
        return cls({f"x{j}": column for j, column in enumerate(array.T)}, rows=range(len(array)))

    @classmethod
    def stack(cls, tables: Sequence[Table], source: str) -> Table:
        """The rows of several files' tables, which have the same columns in any order."""
        first = tables[0]
        for table in tables:
            if odd := [n for a, b in ((first, table), (table, first)) for n in a if n not in b]:
                raise InputError(
                    f"Files read together need the same columns, but only one of {first.source} "
                    f"and {table.source} has {listing(map(repr, odd))}."
                )
        sizes = [len(table) for table in tables]
        return first._like(
            {name: stack_columns([table._column(name) for table in tables]) for name in first},
            rows=np.concatenate([table.row_numbers(np.arange(len(table))) for table in tables]),
            files=np.repeat(np.array([table.source for table in tables], object), sizes),
            notes=[f"{table.source}: {note}" for table in tables for note in table.notes],
            source=source,
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __contains__(self, name: object) -> bool:
        return bool(self._matches(str(name)))

    def __getitem__(self, name: str) -> Array:
        """A column as it is best used: numbers if every cell is one, or else dates or text."""
        column = self._column(name)
        if isinstance(column, ArrayColumn):
            return column.cells
        if column.kind in ("number", "boolean", "empty"):
            return self.numbers(name)
        return column.text.to_numpy()

    def __repr__(self) -> str:
        shown = {name: self._columns[name] for name in self.names[:12]}
        rows = [{n: c.cell(row) for n, c in shown.items()} for row in range(min(len(self), 5))]
        size = f"{plural(len(self), 'row')}, {plural(len(self.names), 'column')}"
        return Grid(rows, f"{self.source or 'Table'}: {size}").text()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, in order."""
        return tuple(self._columns)

    def _matches(self, name: str) -> list[str]:
        if name in self._columns:
            return [name]
        return [one for one in self._columns if _fold(one) == _fold(name)]

    def resolve(self, name: str) -> str:
        """The table's own spelling of a name that may differ in case, spaces or underscores."""
        name = str(name)
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{name!r} could be {listing(map(repr, matches))}. Give one exactly.")
        folded = {_fold(one): one for one in self._columns}
        close = difflib.get_close_matches(_fold(name), folded, 1)
        raise InputError(
            f"{self.source or 'The table'} has no column {name!r}. "
            + (f"Did you mean {folded[close[0]]!r}? " if close else "")
            + f"Its columns are {listing(map(repr, self.names), 20)}."
            + "".join(f" {note}" for note in self.notes[:3])  # They may explain odd names.
        )

    def _column(self, name: str) -> Column:
        return self._columns[self.resolve(name)]

    def _like(self, columns: Mapping[str, Any], **changes: Any) -> Table:
        settings: dict[str, Any] = {"rows": self._rows, "unit": self.unit, "index": self._index}
        settings |= {"source": self.source, "notes": self.notes, "dates": self.dates}
        settings |= {"files": self.files, "left_out": self.left_out, **changes}
        return Table(columns, **settings)

    def select(self, names: Iterable[str]) -> Table:
        """These columns only."""
        return self._like({name: self._columns[name] for name in map(self.resolve, names)})

    def take(self, rows: Any) -> Table:
        """The rows at these positions, or in this mask or slice. They keep their line numbers."""
        if isinstance(rows, slice):
            numbers = self._rows[rows]
        else:
            rows = _positions(rows)
            numbers = self.row_numbers(rows)
        columns = {name: column.take(rows) for name, column in self._columns.items()}
        index = None if self._index is None else self._index[rows]
        files = None if self.files is None else self.files[rows]
        return self._like(columns, rows=numbers, index=index, files=files)

    def column(self, spec: Any, name: str = "values") -> Table:
        """One column, given by its name or as an array with a value for each row.

        An array is called ``name`` in the result and in messages.
        """
        if isinstance(spec, str):
            return self.select([spec])
        check_indexes(self, spec)
        column = to_column(spec, name)
        if len(column.cells) != len(self):
            raise InputError(
                f"{name} needs a value for each of {plural(len(self), 'row')}, but has "
                f"{len(column.cells):,}."
            )
        return self._like({name: column})

    def row_numbers(self, rows: Any) -> Ints:
        """The file's line numbers of these positions or this mask; in memory, rows from 0."""
        places = _positions(rows)
        if isinstance(self._rows, range):
            return self._rows.start + self._rows.step * (places % max(len(self), 1))
        return self._rows[places]

    def where(self, rows: Any) -> str:
        """``lines 3 and 9`` or ``row 0``, for a message about these positions or this mask."""
        positions = _positions(rows)
        words: list[object] = [*self.row_numbers(positions[:8])]
        if self.files is not None:
            words = [
                f"{n} of {file}" for n, file in zip(words, self.files[positions[:8]], strict=True)
            ]
        if len(positions) > 8:
            words.append(f"{len(positions) - 8:,} more")
        return f"{self.unit}{'' if len(positions) == 1 else 's'} {listing(words, 9)}"

    def kind(self, name: str) -> Kind:
        """What a column holds.

        ``"number"`` and ``"boolean"`` (yes/no, true/false) columns are read by ``numbers``. A
        ``"mixed"`` one is such a column with some bad cells: at most half of them, at most two
        spellings, or however many if three others are fractions. The other kinds are ``"time"``,
        ``"text"`` and ``"empty"``.
        """
        return self._column(name).kind

    def is_categorical(self, name: str) -> bool:
        """Whether a data frame declared this column categorical, even if its labels are numbers."""
        return self._column(name).categorical

    def missing(self, name: str) -> Bools:
        """Which cells are empty or hold a code for a missing value."""
        return self._column(name).missing

    def bad_cells(self, name: str) -> Bools:
        """Which cells are neither missing nor numbers."""
        return self._column(name).bad

    def percent_signs(self, name: str) -> Bools:
        """Which cells are written as percentages, and so already divided by 100."""
        column = self._column(name)
        if isinstance(column, ArrayColumn):
            return np.zeros(len(self), bool)
        return column.text.str.ends_with("%").fill_null(False).to_numpy()

    def refusal(self, name: str, rows: Any, needed: str, advice: str = _WAYS_OUT) -> InputError:
        """The error for cells that are not what is ``needed``, naming their values and lines."""
        rows, column = _positions(rows), self._column(name)
        found = dict.fromkeys(_quote(column.cell(row)) for row in rows[:8])
        return InputError(
            f"Column {self.resolve(name)!r} must hold {needed}, but has {listing(found)} on "
            f"{self.where(rows)}. {advice}".strip()
        )

    def numbers(self, name: str, *, strict: bool = True) -> Floats:
        """A column as float64, with NaN for missing. ``25%`` is 0.25, and yes and true are 1.

        A cell that is no number is refused, or with ``strict=False`` read as NaN.
        """
        column = self._column(name)
        if column.ambiguous is not None:
            raise InputError(
                f"Column {self.resolve(name)!r} has {column.cell(column.ambiguous)!r} on "
                f"{self.where([column.ambiguous])}, whose comma may mark decimals or group "
                "thousands. Say which mark is the decimal one: --decimal , or --decimal . "
                "(decimal= in read_table)."
            )
        if strict and column.bad.any():
            raise self.refusal(name, column.bad, "numbers")
        return column.values

    def binary(self, name: str, event: object = None, *, strict: bool = True) -> Floats:
        """A column as 0 and 1, with NaN for missing.

        0/1, yes/no and true/false need no ``event``; any other pair of labels does. A cell that
        is neither of the pair is refused, or with ``strict=False`` read as NaN.
        """
        if event is not None:
            return self._is_event(name, event, strict)
        column = self._column(name)
        values = column.values
        bad = (values != 0) & (values != 1) & ~column.missing
        if not bad.any():
            return values
        labels = self.categories(name)[1]
        named = not (values == 0).any() or not (values == 1).any()
        whole = not any(isinstance(label, float) for label in labels)
        if bad.sum() == (~column.missing).sum() or (named and whole and column.kind != "mixed"):
            advice = "Which is the event? Say so with --event VALUE (event= in Python)."
            if len(labels) > 2 and ((values > 0) & (values < 1))[bad].all():
                advice = "These look like probabilities. Are the outcome and forecast swapped?"
            raise InputError(
                f"Column {self.resolve(name)!r} must hold 0/1, yes/no or true/false, but holds "
                f"{listing(map(_quote, labels))}. {advice}"
            )
        if strict:
            raise self.refusal(name, bad, "0/1, yes/no or true/false")
        return np.where(bad, np.nan, values)

    def _is_event(self, name: str, event: object, strict: bool) -> Floats:
        codes, labels = self.categories(name)
        keys, wanted = [label_key(label) for label in labels], label_key(event)
        sizes: dict[object, int] = {}
        for key, size in zip(keys, np.bincount(codes + 1)[1:], strict=False):
            sizes[key] = sizes.get(key, 0) + size
        if sizes.pop(wanted, None) is None and len(sizes) > 1:
            raise InputError(
                f"The event {_quote(event)} is not in column {self.resolve(name)!r}, which holds "
                f"{listing(map(_quote, labels))}."
            )
        other = max(sizes, key=sizes.__getitem__, default=None)
        meaning = [1.0 if key == wanted else 0.0 if key == other else np.nan for key in keys]
        values: Floats = np.array([*meaning, np.nan])[codes]
        if strict and len(sizes) > 1:
            needed = f"two values, {_quote(event)} and {_quote(labels[keys.index(other)])}"
            raise self.refusal(name, np.isnan(values) & (codes >= 0), needed)
        return values

    def name_file(self, file: str) -> None:
        """Record that every row is from this file, for messages about one of several files."""
        self.files = np.broadcast_to(np.array(file, object), len(self))

    def labels(self, name: str) -> tuple[Ints, list[str]]:
        """Each row's code, with -1 for missing, and the text of the labels that occur."""
        codes, labels = self.categories(name)
        return codes, [str(label) for label in labels]

    def order(self, name: str) -> tuple[str, ...] | None:
        """The labels in the order that the data declare, with any that do not occur, or None."""
        return tuple(self.labels(name)[1]) if self.is_categorical(name) else None

    def categories(self, name: str) -> tuple[Ints, list[Any]]:
        """Each row's code, with -1 for missing, and the labels that occur, in sorted order.

        Labels are Python numbers if all cells are numbers, and otherwise text. A categorical
        column of a data frame keeps its own order.
        """
        return self._column(name).categories()

    def groups(self, names: Sequence[str]) -> Ints:
        """A code from 0 for each combination of these columns' values; -1 if any is missing."""
        joint = np.zeros(len(self), np.int64)
        for name in names:
            codes, labels = self.categories(name)
            known = (joint >= 0) & (codes >= 0)
            joint[known] = np.unique((joint * len(labels) + codes)[known], return_inverse=True)[1]
            joint[~known] = -1
        return joint

    def times(self, name: str) -> Array:
        """A column that sorts in time: datetime64 with NaT for missing, or numbers with NaN."""
        column = self._column(name)
        if not isinstance(column, TextColumn):
            return column.cells
        if column.kind in ("number", "mixed", "empty"):
            return self.numbers(name)
        from propriety.data.times import read_times

        orders = [self.dates == "dmy"] if self.dates else [True, False]
        readings = [read_times(column.text, day_first).to_numpy() for day_first in orders]
        readings.sort(key=lambda times: np.isnat(times).sum())
        best, known = readings[0], ~column.missing
        if (bad := np.isnat(best) & known).any():
            advice = "Write them as 2024-01-31, 2024-01-31 14:00, 2024-01 or 2024Q1."
            raise self.refusal(name, bad, "dates or numbers", advice)
        if (
            not np.isnat(readings[-1][known]).any()
            and (differ := known & (best != readings[-1])).any()
        ):
            row = int(differ.argmax())
            raise InputError(
                f"Column {self.resolve(name)!r} has {column.cell(row)!r} on {self.where([row])}, "
                "and no cell shows whether the day or the month comes first. Say which: "
                "--dates dmy or --dates mdy (dates= in read_table)."
            )
        return best

    def to_frame(self, backend: Literal["polars", "pandas"] = "polars") -> Any:
        """The table as a Polars or pandas data frame."""
        import narwhals

        columns = {name: self[name] for name in self.names}
        cells = {n: c.tolist() if c.dtype == object else c for n, c in columns.items()}
        return narwhals.from_dict(cells, backend=backend).to_native()


def label_key(label: object) -> object:
    """What labels are matched by: 1, 1.0, "1", True and "yes" agree, as do "Won" and "won"."""
    text = str(label).strip().casefold()
    try:
        return float({"yes": "1", "true": "1", "no": "0", "false": "0"}.get(text, text))
    except ValueError:
        return text


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 50 else f"{text[:45]}..."


def _positions(rows: Any) -> Ints:
    array = np.atleast_1d(rows)
    return np.flatnonzero(array) if array.dtype == bool else array.astype(np.int64, copy=False)


def _index_of(data: object) -> Any:
    pandas = sys.modules.get("pandas")
    return data.index if pandas and isinstance(data, pandas.Series | pandas.DataFrame) else None
