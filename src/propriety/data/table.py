"""Named columns from a file, a data frame or arrays, and what their cells mean."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from propriety._base.errors import InputError, listing, plural, require_choice
from propriety._base.partitions import is_dask
from propriety._base.result import Grid
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.alignment import check_indexes, index_of
from propriety.data.columns import (
    ArrayColumn,
    Column,
    Kind,
    PendingColumn,
    TextColumn,
    converted,
    stack_columns,
)
from propriety.data.frames import frame_columns, from_tensor, pending, to_column
from propriety.data.levels import events
from propriety.data.names import SAVED_INDEX, fitting, nearest, spellings

NA_ADVICE = "If a value stands for a missing one, say so with --na VALUE (na= in read_table)."
_UNITS_ADVICE = (
    "Units and currency signs are not read. Remove them or, if the amounts are categories, "
    "write C(NAME) in a formula."
)


class Table:
    """Named columns of one length, which know the lines of the file that they came from.

    ``read_table`` gives one, and ``Table.of`` makes one from data in memory. Arrays that its
    methods return may be the caller's own, so they must not be changed in place.

    Attributes:
        source: The file's name, or None for data in memory.
        notes: What the reader did that a user may want to know, such as skipping a title.
        left_out: How many rows of the file the reader left out, such as totals, by reason.
        dates: ``"dmy"``, ``"mdy"`` or ``"ymd"``, if the user has said how to read 01/02/2024.
        unit: What ``row_numbers`` counts: ``"line"`` or ``"row"``.
        files: Each row's file, if several are read together, so that messages can name it.
        index_names: The columns that only label the rows, as a saved pandas index does. They are
            not among ``names``, so they are used only if asked for by name.
        totals: Whether to ``"keep"`` or ``"drop"`` any rows of totals; None if nobody has said.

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
        index_names: Iterable[str] = (),
        totals: str | None = "keep",
    ) -> None:
        self._columns = {str(name): pending(cells, str(name)) for name, cells in columns.items()}
        lengths = {name: len(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1:
            found = listing(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"Every column needs the same number of rows, but {found}.")
        self._rows = range(next(iter(lengths.values()), 0)) if rows is None else rows
        self.unit, self._index, self.totals = unit, index, totals
        self.source, self.notes, self.dates = source, tuple(notes), dates
        self.files, self.left_out = files, dict(left_out or {})
        self.index_names = tuple(n for n in lengths if n in index_names or SAVED_INDEX.fullmatch(n))

    @classmethod
    def of(cls, data: Any, *, totals: Literal["keep", "drop"] | None = None) -> Table:
        """A table of a data frame, a mapping of columns, or a 2-D array (named x0, x1, ...).

        Where the outcomes are counts, rows of totals are sought in a data frame as they are in a
        file. ``totals`` settles any that are in doubt.
        """
        require_choice("totals", totals, (None, "keep", "drop"))
        if isinstance(data, Table):
            return data
        if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            return cls({name: [row.get(name) for row in data] for name in names}, totals=totals)
        if isinstance(data, Mapping):
            if all(map(np.isscalar, data.values())):  # One row, as for a prediction.
                return cls({name: [value] for name, value in data.items()})
            check_indexes(data)
            indexes = (index_of(column) for column in data.values())
            return cls(data, index=next((index for index in indexes if index is not None), None))
        data, totals = (data.compute(), "keep") if is_dask(data) else (from_tensor(data), totals)
        if (columns := frame_columns(data)) is not None:
            return cls(columns, index=index_of(data), totals=totals)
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
        sizes, columns = [len(table) for table in tables], {}
        for name in (*first, *(n for n in first.index_names if all(n in x for x in tables))):
            parts = [table._columns[table.resolve(name)] for table in tables]
            columns[name] = PendingColumn(sum(sizes), stack_columns, *parts)
        return first._like(
            columns,
            _rows=np.concatenate([table.row_numbers(np.arange(len(table))) for table in tables]),
            files=np.repeat(np.array([table.source for table in tables], object), sizes),
            notes=tuple(f"{table.source}: {note}" for table in tables for note in table.notes),
            left_out=dict(sum((Counter(table.left_out) for table in tables), Counter[str]())),
            source=source,
            _index=None,
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return bool(spellings(str(name), self._columns))

    def __getitem__(self, name: str) -> Array:
        """A column as it is best used: numbers if every cell is one, or else dates or text."""
        column = self._column(name)
        if isinstance(column, ArrayColumn):
            return column.cells
        if column.kind in ("number", "boolean", "empty"):
            return self.numbers(name)
        return column.cells

    def __repr__(self) -> str:
        shown = {name: self._column(name) for name in self.names[:12]}
        rows = [{n: c.cell(row) for n, c in shown.items()} for row in range(min(len(self), 5))]
        size = f"{plural(len(self), 'row')}, {plural(len(self.names), 'column')}"
        return Grid(rows, f"{self.source or 'Table'}: {size}").text()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, in order."""
        return tuple(name for name in self._columns if name not in self.index_names)

    def resolve(self, name: str) -> str:
        """The table's own spelling of a name that may differ in case, spaces or underscores."""
        name = str(name)
        matches = spellings(name, self._columns)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{name!r} could be {listing(map(repr, matches))}. Give one exactly.")
        close = nearest(name, self._columns)
        raise InputError(
            f"{self.source or 'The table'} has no column {name!r}. "
            + ("" if close is None else f"Did you mean {close!r}? ")
            + f"Its columns are {listing(map(repr, self.names), 20)}."
            + " If no line names them, give --no-header."
            * bool(re.fullmatch(r"x\d+", name) and self.source)
            + "".join(f" {note}" for note in self.notes[:3])  # They may explain odd names.
        )

    def matching(self, pattern: str) -> list[str]:
        """The columns that a pattern with ``*`` matches, in any case. A name is no pattern."""
        return fitting(pattern, self.names) if "*" in pattern and pattern not in self else []

    def _column(self, name: str) -> Column:
        return converted(self._columns[self.resolve(name)])

    def _like(self, columns: Mapping[str, Any], **attributes: Any) -> Table:
        table = object.__new__(type(self))
        vars(table).update(vars(self), _columns=dict(columns), **attributes)
        return table

    def select(self, names: Iterable[str]) -> Table:
        """These columns only."""
        columns = {name: self._columns[name] for name in map(self.resolve, names)}
        return self._like(columns, index_names=())

    def beside(self, other: Table, names: Sequence[str] | None = None) -> Table:
        """With the columns of another table of the same length, under these names if given."""
        added = zip(names or other._columns, other._columns.values(), strict=True)
        return self._like(self._columns | dict(added))

    def unlisted(self, names: Iterable[str]) -> Table:
        """With these columns among ``index_names``, to be used only if asked for by name."""
        return self._like(self._columns, index_names=(*self.index_names, *map(self.resolve, names)))

    def cell(self, name: str, row: int) -> Any:
        """One cell as it was written, for a message."""
        return self._column(name).cell(row)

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
        return self._like(columns, _rows=numbers, _index=index, files=files)

    def without(self, rows: Bools, reason: str) -> Table:
        """The other rows, with these counted in ``left_out``."""
        if not rows.any():
            return self
        table = self.take(~rows)
        table.left_out = {**self.left_out, reason: int(np.count_nonzero(rows))}
        return table

    def column(self, spec: Any, name: str = "values") -> Table:
        """One column, given by its name or as an array with a value for each row.

        An array is called ``name`` in the result and in messages.
        """
        if isinstance(spec, str):
            return self.select([spec])
        check_indexes(self, spec)
        column = to_column(spec, name)
        if len(column) != len(self):
            raise InputError(
                f"{name} needs a value for each of {plural(len(self), 'row')}, but has "
                f"{len(column):,}."
            )
        return self._like({name: column}, index_names=())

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
            words = [f"{n} of {self.files[row]}" for n, row in zip(words, positions, strict=False)]
        if len(positions) > 8:
            words.append(f"{len(positions) - 8:,} more")
        return f"{self.unit}{'' if len(positions) == 1 else 's'} {listing(words, 9)}"

    def kind(self, name: str) -> Kind:
        """What a column holds.

        ``"number"`` and ``"boolean"`` (yes/no, true/false) columns are read by ``numbers``. A
        ``"mixed"`` one is such a column with some bad cells: at most half of them, at most two
        spellings, or however many if they have units or three others are fractions. The other
        kinds are ``"time"``, ``"text"`` and ``"empty"``.
        """
        return self._column(name).kind

    def holds_text(self, name: str) -> bool:
        """Whether a column's cells are stored as text, whatever they spell."""
        return isinstance(self._column(name), TextColumn)

    def is_categorical(self, name: str) -> bool:
        """Whether a data frame declared this column categorical, even if its labels are numbers."""
        return self._column(name).levels is not None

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

    def refusal(self, name: str, rows: Any, needed: str, advice: str = NA_ADVICE) -> InputError:
        """The error for cells that are not what is ``needed``, naming their values and lines."""
        rows, column = _positions(rows), self._column(name)
        found = dict.fromkeys(_quote(column.cell(row)) for row in rows[:8])
        if isinstance(column, TextColumn) and column.kind == "mixed":
            from propriety.data.numbers import have_units

            advice = _UNITS_ADVICE if have_units(column.text[rows]) else advice
        return InputError(
            f"Column {self.resolve(name)!r} must hold {needed}, but has {listing(found)} on "
            f"{self.where(rows)}. {advice}".strip()
        )

    def _doubt(self, name: str, rows: Bools, question: str) -> InputError:
        """The error for a cell that can be read in two ways."""
        row = int(rows.argmax())
        return InputError(
            f"Column {self.resolve(name)!r} has {self._column(name).cell(row)!r} on "
            f"{self.where([row])}, {question}"
        )

    def numbers(self, name: str, *, strict: bool = True) -> Floats:
        """A column as float64, with NaN for missing. ``25%`` is 0.25.

        A cell that is no number is refused, or with ``strict=False`` read as NaN. Yes and no are 1
        and 0 only in a column that holds nothing else.
        """
        column = self._column(name)
        if isinstance(column, TextColumn) and column.parsed.doubtful.any():
            question = (
                "whose mark may set off decimals or group thousands. Say which mark is the decimal "
                "one: --decimal , or --decimal . (decimal= in read_table)."
            )
            raise self._doubt(name, column.parsed.doubtful, question)
        if strict and column.bad.any():
            raise self.refusal(name, column.bad, "numbers")
        return column.values

    def binary(self, name: str, event: object = None, *, strict: bool = True) -> Floats:
        """A column as 0 and 1, with NaN for missing.

        0/1, yes/no and true/false need no ``event``; any other pair of labels does. A cell that
        is neither of the pair is refused, or with ``strict=False`` read as NaN.
        """
        values, needed = events(self, name, event)
        if strict and (bad := np.isnan(values) & ~self.missing(name)).any():
            raise self.refusal(name, bad, needed)
        return values

    def name_file(self, file: str) -> None:
        """Record that every row is from this file, for messages about one of several files."""
        self.files = np.broadcast_to(np.array(file, object), len(self))

    def labels(self, name: str) -> tuple[Ints, list[str]]:
        """Each row's code, with -1 for missing, and the text of the labels that occur.

        Different spellings are different labels, as 1.1 and 1.10 are. They stand in the order of a
        categorical column's levels, or else by value if all are numbers, or else alphabetically.
        """
        return self._column(name).labels()

    def categories(self, name: str) -> tuple[Ints, list[Any]]:
        """As ``labels``, but they are Python numbers if that loses nothing of their spelling."""
        return self._column(name).categories()

    def order(self, name: str, *, ordered: bool = True) -> tuple[str, ...] | None:
        """The levels in the order that the data declare, with any that do not occur; or None.

        With ``ordered=False``, those of a categorical column that only lists them are given too.
        """
        column = self._column(name)
        return column.levels if column.ordered or not ordered else None

    def groups(self, names: Sequence[str]) -> Ints:
        """A code from 0 for each combination of these columns' values; -1 if any is missing."""
        joint = np.zeros(len(self), np.int64)
        for name in names:
            codes, labels = self.categories(name)
            if len(names) == 1:
                return codes
            known = (joint >= 0) & (codes >= 0)
            joint[known] = np.unique((joint * len(labels) + codes)[known], return_inverse=True)[1]
            joint[~known] = -1
        return joint

    def members(self) -> dict[tuple[Any, ...], Ints]:
        """The rows that hold each combination of all the columns' labels, none being missing."""
        codes, columns = self.groups(self.names), [self.categories(name) for name in self.names]
        order = codes.argsort(kind="stable")
        each = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(self) else []
        return {tuple(labels[own[rows[0]]] for own, labels in columns): rows for rows in each}

    def times(self, name: str) -> Array:
        """A column that sorts in time: datetime64 with NaT for missing, or numbers with NaN."""
        column = self._column(name)
        if not isinstance(column, TextColumn):
            return column.cells
        from propriety.data import times

        if column.kind == "empty" or (
            column.kind in ("number", "mixed") and not times.are_dates(column.text)
        ):
            return self.numbers(name)
        found, known = times.readings(column.text, self.dates), ~column.missing
        (_, best), *others = found.items()
        advice = "Write them as 2024-01-31, 2024-01-31 14:00, 2024-01 or 2024Q1."
        if (bad := np.isnat(best) & known).any():
            raise self.refusal(name, bad, "dates or numbers", advice)
        if any((differ := known & (best != other)).any() for _, other in others):
            question = (
                "and no cell shows the order of day, month and year. Say which it is: "
                f"{' or '.join(f'--dates {order}' for order in found)} (dates= in read_table)."
            )
            raise self._doubt(name, differ, question)
        if times.lacks_year(best) and not times.in_order(best):
            raise self._doubt(name, known, f"and the rows are not in one year's order. {advice}")
        return best

    def to_frame(self, backend: Literal["polars", "pandas"] = "polars") -> Any:
        """The table as a Polars or pandas data frame."""
        import narwhals

        columns = {name: self[name] for name in self.names}
        cells = {n: c.tolist() if c.dtype == object else c for n, c in columns.items()}
        return narwhals.from_dict(cells, backend=backend).to_native()


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 50 else f"{text[:45]}..."


def _positions(rows: Any) -> Ints:
    array = np.atleast_1d(rows)
    return np.flatnonzero(array) if array.dtype == bool else array.astype(np.int64, copy=False)
