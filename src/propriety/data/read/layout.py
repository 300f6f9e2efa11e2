"""Where the table is among a file's first rows: its delimiter, its header, and what is above."""

import collections
import contextlib
import io
import itertools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing, plural
from propriety.data.columns import is_value
from propriety.data.read.delimited import TextCells, split, text_blocks

MISSING = ("", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>")
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # Not #REF! and other errors of spreadsheets.
# On a tie the rarer mark wins, since commas also turn up inside numbers and names.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_BYTES, MOST_COLUMNS = 200, 50_000, 2**17, 10**5


@dataclass(frozen=True)
class Row:
    """A record: the line that it starts on, and its stripped cells."""

    line: int
    cells: list[str]

    @cached_property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.cells[0]))


@dataclass
class TableLayout:
    """How to read the rows.

    Attributes:
        places: Each column's place in a row, by name.
        width: The number of cells in a row.
        start: The line on which the data start.
        notes: What was passed over.
        headings: How many more rows of headings stood below the names.
        index_names: The column that labels the rows, if one does.
        repeated: The names that head several columns.
    """

    places: dict[str, int]
    width: int
    start: int
    notes: list[str]
    headings: int = 0
    index_names: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)


def numbered(lines: Sequence[int], unit: str) -> str:
    """``line 3`` or ``rows 3 and 4``."""
    return f"{unit}{'s' * (len(lines) > 1)} {listing(lines)}"


def first_rows(cells: TextCells) -> list[Row]:
    """Enough rows to judge the layout by."""
    rows, size, plain = [], 0, 0
    for texts, line, width in zip(cells.frame.iter_rows(), cells.lines, cells.widths, strict=True):
        rows.append(row := Row(int(line), [text or "" for text in texts[:width]]))
        size += width + 1
        plain += row.filled > 0 and not row.is_comment
        if plain == _SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(rows) > 20):
            break
    return rows


def find_delimiter(data: bytes, delimiter: str | None, line: int) -> tuple[str, list[Row]]:
    """The mark that cuts the most rows to one width, and the first rows as it cuts them."""
    size = max(_SAMPLE_BYTES, 20 * data.find(b"\n"))
    data, tried, refusal = next(text_blocks(io.BytesIO(data), "utf-8", size), b""), {}, None
    for mark in delimiter or [mark for mark in _DELIMITERS if mark.encode() in data]:
        try:
            tried[mark] = first_rows(split(data, mark, line, MOST_COLUMNS))
        except InputError as error:
            refusal = error
    shapes = {mark: _usual_width(rows) for mark, rows in tried.items()}
    if splitting := [mark for mark, (width, _) in shapes.items() if width > 1 or delimiter]:
        mark = max(splitting, key=lambda mark: shapes[mark][1])
        return mark, tried[mark]
    if refusal:
        raise refusal
    with contextlib.suppress(InputError):
        rows = first_rows(split(data, " ", line, MOST_COLUMNS))
        cells = [cell for row in rows for cell in row.cells if cell]
        if _usual_width(rows)[0] > 1 and 3 * sum(map(is_value, cells)) > len(cells):
            return " ", rows
    return find_delimiter(data, ",", line)


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    plain = [row for row in rows if row.filled and not row.is_comment]
    widths = collections.Counter(len(row.cells) for row in plain or rows if row.filled)
    # A few lines of prose may outnumber the rows of a short table, but they hold no values.
    valued = {len(row.cells) for row in plain if any(map(is_value, row.cells))}
    return max(widths.items(), key=lambda one: (one[0] in valued, one[1], one[0]), default=(0, 0))


def _columns(rows: list[Row]) -> list[tuple[str, ...]]:
    return list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))


def _above(rows: list[Row], unit: str) -> list[str]:
    lines = [row.line for row in rows if row.filled]
    advice = "--skip N (skip= in Python) says where the table starts."
    return [f"Passed over {numbered(lines, unit)}, above the table. {advice}"] if lines else []


def find_grid(rows: list[Row], search: bool, unit: str) -> TableLayout:
    """The layout of a table with no header. Unless told to ``search``, it starts at once."""
    width, start = _usual_width(rows)[0], 0
    if search and (first := _first_data(rows, width)) is not None:
        row, rest = rows[first], rows[first + 1 :]
        counting = width > 4 and _counts_up(row) and rest
        start = first + bool(counting and not any(row.cells[-1] in one.cells[1:] for one in rest))
    elif search:
        start = next(i for i, row in enumerate(rows) if len(row.cells) == width)
    passed, notes = [row for row in rows[:start] if row.filled], _above(rows[:start], unit)
    if not passed:  # A grid's first rows may be wholly missing.
        start = next(i for i, row in enumerate(rows) if row.filled or len(row.cells) == width > 1)
    labelled = bool(passed) and passed[-1].cells[0] == "" and passed[-1].filled == width - 1
    trailing = width > 1 and all(x.cells[width - 1 :] == [""] for x in rows[start:] if x.filled)
    notes += ["Passed over the first column, which labels the rows."] * labelled
    places = {f"x{j - labelled}": j for j in range(labelled, width - trailing)}
    return TableLayout(places, width, rows[start].line, notes)


def find_table(
    rows: list[Row], search: bool, header_rows: int | None, from_r: bool, unit: str
) -> TableLayout:
    """The layout of a table with a header. ``from_r`` says that rows may start with their names."""
    notes, full = [], _usual_width(rows)[0]
    if beside := _find_gutter(rows):
        rows = [replace(row, cells=row.cells[:beside]) for row in rows]
        notes.append(
            f"Passed over the cells beside the table, to the right of blank column {beside + 1}. "
            "If they belong to it, delete that column."
        )
    top = next(index for index, row in enumerate(rows) if row.filled)
    top = _find_header(rows, beside or full) if search else top
    notes += _above(rows[:top], unit)
    header, body = rows[top], [row for row in rows[top + 1 :] if row.filled]
    unindexed = [replace(row, cells=row.cells[not header.cells[0] :] or [""]) for row in body]
    count = _more_headings(unindexed, unit) if header_rows is None else header_rows - 1
    if header_rows and (first := _first_data(body, beside or full)) is not None:
        # Rows that head groups of columns, just above the names, may be among those counted.
        upper = itertools.takewhile(lambda row: row.filled > 1, reversed(rows[:top]))
        count = max(count - len(list(upper)), min(count, first))
    headings, body = body[:count], body[count:]
    if headings:
        notes.append(f"Passed over {numbered([x.line for x in headings], unit)}: more headings.")
    names = _names(header, body, from_r, unit)
    if header_rows is None:
        _refuse_values(Row(header.line, names), body, unit)
    columns = _columns([Row(0, names), *body])
    used = [j for j in range(len(names)) if any(columns[j])]
    places = {names[j] or f"unnamed {j + 1}": j for j in used}
    # R and pandas write no name above the row names. SurveyMonkey does so for later columns only.
    index_names = [f"unnamed {j + 1}" for j in used[:1] if not names[j]]
    below = (row.line for row in rows if row.line > [header, *headings][-1].line)
    start = next(below, rows[-1].line + 1 if headings else sys.maxsize)
    width, repeated = full if beside else len(names), _repeated(names)
    return TableLayout(places, width, start, notes, len(headings), index_names, repeated)


def _find_gutter(rows: list[Row]) -> int | None:
    """A blank column that parts the table from a much shorter one, such as a summary."""
    used = [any(cells) for cells in _columns(rows)]
    for j in range(1, min(len(used), _usual_width(rows)[0])):
        if used[j - 1] and not used[j]:
            side = [cells for row in rows if any(cells := row.cells[j:])]
            # Names alone may head columns whose values start further down.
            named = len(side) == 1 and any(next(x for x in rows if any(x.cells[:j])).cells[j:])
            more = not named or any(is_value(cell) for cells in side for cell in cells)
            if side and more and 2 * len(side) <= sum(any(row.cells[:j]) for row in rows):
                return j
    return None


def _valued(rows: list[Row]) -> list[int]:
    """The columns that mostly hold values, as the last of these rows show."""
    return [
        j
        for j, cells in enumerate(_columns(rows[-20:]))
        if 2 * sum(map(is_value, cells)) > sum(cell.lower() not in MISSING for cell in cells)
    ]


def _first_data(rows: list[Row], width: int) -> int | None:
    """The first row with values in most of the columns that mostly hold values."""
    whole = [row for row in rows if len(row.cells) == width and row.filled]
    valued = _valued(whole[len(whole) // 2 :])
    for index, row in enumerate(rows):
        cells = [row.cells[j] for j in valued if j < len(row.cells) and row.cells[j]]
        fitting = sum(is_value(cell) or cell.lower() in MISSING for cell in cells)
        # "Year,2024" above a wider table is no row of it.
        remark = width > 2 and not any(row.cells[2:]) and not is_value(row.cells[0])
        if 2 * fitting > len(cells) and not row.is_comment and not remark:
            return index
    return None


def _find_header(rows: list[Row], width: int) -> int:
    """The fullest row of words above the data; among equals, the first after a blank line."""

    def named(row: Row) -> int:  # An index column has no name.
        return row.filled + (row.filled > 0 and row.cells[0] == "")

    used = sum(map(any, _columns(rows)))
    first = _first_data(rows, width)
    if first is None:
        most = min(width, max(map(named, rows)))
        first = 1 + next(i for i, row in enumerate(rows) if named(row) >= most and row.filled)
    gaps = list(itertools.accumulate(not row.filled for row in rows))
    above = [index for index in range(first) if 2 * named(rows[index]) > min(used, width)]

    def merit(index: int) -> tuple[object, ...]:
        row = rows[index]
        words = not any(map(is_value, row.cells))
        fits = len(row.cells) <= width or not any(row.cells[width:])
        return fits, not row.is_comment, words, named(row), gaps[index], index * (width == 1)

    if above:
        return max(above, key=merit)
    # A header narrower than the rows is reported by them; names may also be numbers.
    adjoining = first and rows[first - 1].filled and len(rows[first - 1].cells) < width
    row = rows[first]
    return first - bool(adjoining and all(map(is_value, row.cells)) and not _counts_up(row))


def _counts_up(row: Row) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as default column names are."""
    cells = row.cells[row.cells[0] == "" :]
    return any(cells == [str(j + start) for j in range(len(cells))] for start in (0, 1))


def _more_headings(body: list[Row], unit: str) -> int:
    """How many rows of questions or units stand below the names, as survey tools write them.

    Such a row has no value where the others have values, and no label where they repeat a few.
    """
    for count, row in enumerate(body[:3]):
        if any(map(is_value, row.cells)):
            return count
        rest = body[count + 1 :]
        valued, cells = set(_valued(rest[1:] or rest)), []
        for j, (cell, below) in enumerate(zip(row.cells, _columns(rest), strict=False)):
            worded = cell.lower() not in MISSING and any(map(str.isalpha, cell))
            if worded and (j in valued or 4 * len(set(below)) <= len(below)):
                cells.append(below.count(cell) <= (j in valued))
        blank_id = bool(valued) and not row.cells[0] and all(other.cells[0] for other in rest)
        if len(cells) + blank_id < 2 or not all(cells) or row.is_comment:
            return count
        if not valued:
            raise InputError(
                f"{unit} {row.line} may be more headings, since no other row has its labels "
                f"({listing(map(repr, row.cells), 3)}). Give --header-rows {count + 2} if it is, "
                f"or --header-rows {count + 1} if it is data (header_rows= in Python)."
            )
    return min(len(body), 3)


def _refuse_values(header: Row, body: list[Row], unit: str) -> None:
    """Refuse a header with values wherever the rows have them, unless they number the columns."""
    given = {j: name for j, name in enumerate(header.cells) if name.lower() not in MISSING}
    valued = [j for j in _valued(body or [header]) if j in given]
    names = [given[j] for j in valued]
    if not valued or not all(map(is_value, names)):
        return
    # Years or 0, 1, 2 may be names, if they rise and no cell below the last is like it.
    if len(names) > 1 and all(name.isdecimal() for name in names) and body:
        whole = [int(cell) for cell in _columns(body)[valued[-1]] if cell.isdecimal()]
        rising = all(int(a) < int(b) for a, b in itertools.pairwise(names))
        numbering = len(names) < len(given) or _counts_up(header)
        fractions = 2 * len(whole) < len(body)
        if rising and numbering and (fractions or (len(body) > 9 and max(whole) < int(names[-1]))):
            return
    raise InputError(
        f"{unit} {header.line} should name the columns, but holds values "
        f"({listing(given.values(), 4)}). Give --no-header (header=False) to call them x0, x1 and "
        "so on, or --header-rows 1 (header_rows=1) if these are their names."
    )


def _names(header: Row, body: list[Row], from_r: bool, unit: str) -> list[str]:
    names = [" ".join(cell.splitlines()) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")  # As NumPy writes a header.
    width = _usual_width(body)[0]
    if names[0] == "#" and len(names) == width + 1 > 1 and names[-1]:  # The same, between spaces.
        del names[0]
    elif len(names) > width > 0 and not any(names[width:]):
        del names[width:]
    elif width > len(names) and not any(any(row.cells[len(names) :]) for row in body):
        names += [""] * (width - len(names))
    elif width == len(names) + 1 and from_r and len({row.cells[0] for row in body}) == len(body):
        names.insert(0, "")  # R's write.table gives its row names no heading.
    # Otherwise a repeated name is refused when its column is used.
    if (repeated := _repeated(names)) and set(names) <= {"", *repeated}:
        _refuse_values(header, body, unit)
        raise InputError(
            f"each column needs its own name, but {unit} {header.line} repeats "
            f"{listing(map(repr, repeated))}. Rename {plural(len(repeated), 'column')} or, if that "
            f"{unit} is not the header, give --skip N (skip= in Python)."
        )
    return names


def _repeated(names: list[str]) -> list[str]:
    return [name for name, uses in collections.Counter(names).items() if name and uses > 1]
