"""Where the table is in a text file: its delimiter, its header, and the lines above it."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from propriety._base.errors import InputError, listing, plural

MISSING = ("", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>")
_VALUE = re.compile(
    r"[-+−]?[.,]?\d([\d.,' \u00a0\u202f]*+)(e[-+]?\d+)?\s*%?|yes|no|true|false", re.I
)
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # Not #REF! and other errors of spreadsheets.
# On a tie the rarer mark wins, since commas also turn up inside numbers and names.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_CHARACTERS = 200, 50_000, 2**18


@dataclass(frozen=True)
class Row:
    """A record: the lines that it starts and ends on, and its stripped cells."""

    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_comment(self) -> bool:
        return bool(self.cells and _COMMENT.match(self.cells[0]))


@dataclass(frozen=True)
class TextLayout:
    """How to read the rows.

    Attributes:
        delimiter: What separates cells.
        names: A name for each cell of a row; empty where the header gives none.
        lines: How many lines come before the first row of data.
        notes: What was passed over.
        unit: What the user calls a line: in a spreadsheet, a row.
        beside: The place of the blank column where the table ends, if more stands beside it.
    """

    delimiter: str
    names: list[str]
    lines: int
    notes: tuple[str, ...]
    unit: str
    beside: int | None = None


def passed_over(lines: Sequence[int], unit: str) -> str:
    """The start of a note on lines that are no part of the table."""
    return f"Passed over {unit}{'s' * (len(lines) > 1)} {listing(lines)}"


def split_rows(text: str, delimiter: str, first_line: int) -> Iterator[Row]:
    """Records by the rules of CSV, allowing spaces around quotes."""
    if delimiter == " ":
        text = "\n".join(line.rstrip() for line in text.replace("\t", " ").split("\n"))
    elif '" ' in text:  # Quotes are taken in pairs, so that spaces inside a cell stay.
        text = re.sub(rf'("[^"]*")(?: +(?={re.escape(delimiter)}|$))?', r"\1", text, flags=re.M)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, first_line + reader.line_num - 1, [cell.strip() for cell in cells])
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"the row on line {line} cannot be split into cells ({error}). A quote that opens a "
            'cell must close it, and a quote inside it is written twice, as in "6"" wide".'
        ) from error


def _sample(text: str, delimiter: str, first_line: int) -> list[Row]:
    rows, cells, plain = [], 0, 0
    with contextlib.suppress(InputError):  # Reading the rows will report it, if it is real.
        for row in split_rows(text, delimiter, first_line):
            rows.append(row)
            cells += len(row.cells) + 1
            plain += row.filled > 0 and not row.is_comment
            if plain == _SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(rows) > 20):
                break
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    plain = [row for row in rows if row.filled and not row.is_comment]
    widths = collections.Counter(len(row.cells) for row in plain or rows)
    # A few lines of prose may outnumber the rows of a short table, but they hold no values.
    valued = {len(row.cells) for row in plain if any(map(_is_value, row.cells))}
    return max(widths.items(), key=lambda one: (one[0] in valued, one[1], one[0]), default=(0, 0))


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _find_delimiter(text: str, first_line: int) -> str:
    """The mark that cuts the most rows to one width."""
    shapes = {mark: _usual_width(_sample(text, mark, first_line)) for mark in _DELIMITERS}
    if splitting := [mark for mark, (width, _) in shapes.items() if width > 1]:
        return max(splitting, key=lambda mark: shapes[mark][1])
    rows = _sample(text, " ", first_line)
    cells = [cell for row in rows for cell in row.cells]
    spaced = _usual_width(rows)[0] > 1 and 3 * sum(map(_is_value, cells)) > len(cells)
    return " " if spaced else ","


def find_layout(
    text: str, delimiter: str | None, skip: int | None, header: bool, unit: str
) -> TextLayout:
    """Find the table in the first block of a file. Given ``skip``, it starts right there."""
    above = skip or 0
    if skip is None and (declared := re.match(r'"?sep=(.)"?\n', text)):  # Excel's own hint.
        delimiter, above = delimiter or declared[1], 1
    text = after_lines(text, above)
    text = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    delimiter = delimiter or _find_delimiter(text, above + 1)
    rows = _sample(text, delimiter, above + 1)
    if not any(row.filled for row in rows):
        list(split_rows(text, delimiter, above + 1))
        raise InputError("it is empty." if not above else f"nothing follows {unit} {above}.")

    notes, full = [], _usual_width(rows)[0]
    if beside := _find_gutter(rows) if header else None:
        rows = [replace(row, cells=row.cells[:beside]) for row in rows]
        notes.append(
            f"Passed over the cells beside the table, to the right of blank column {beside + 1}. "
            "If they belong to it, delete that column."
        )
    width = beside or full
    start = next(index for index, row in enumerate(rows) if row.filled)
    if skip is None:
        start = (_find_header if header else _find_grid)(rows, width)
    passed = [row for row in rows[:start] if row.filled]
    if passed:
        notes.append(
            f"{passed_over([row.line for row in passed], unit)}, above the table. "
            "--skip N (skip= in Python) says where the table starts."
        )
    if header:
        quoted = after_lines(text, rows[start].line - above - 1).startswith('"')
        heading, body = rows[start], [row for row in rows[start + 1 :] if row.filled]
        if questions := _survey_headings(body):
            notes.append(f"{passed_over([row.line for row in questions], unit)}: survey headings.")
            del body[: len(questions)]
        numbered = all(row.cells[0] == str(number) for number, row in enumerate(body, 1))
        # Elsewhere, a cell too many in every row may come of decimal commas.
        from_r = quoted or delimiter == "\t" or (delimiter == " " and numbered)
        names = _names(heading, body, from_r, unit)
        names += [""] * (full - len(names) if beside else 0)
        return TextLayout(
            delimiter, names, [heading, *questions][-1].end, tuple(notes), unit, beside
        )

    if not passed:  # A grid's first rows may be wholly missing.
        start = next(i for i, row in enumerate(rows) if row.filled or len(row.cells) == width > 1)
    labelled = bool(passed) and passed[-1].cells[0] == "" and passed[-1].filled == width - 1
    trailing = width > 1 and not any(
        row.cells[width - 1 :] != [""] for row in rows[start:] if row.filled
    )
    names = (
        [""] * labelled + [f"x{j}" for j in range(width - labelled - trailing)] + [""] * trailing
    )
    if labelled:
        notes.append("Passed over the first column, which labels the rows.")
    return TextLayout(delimiter, names, rows[start].line - 1, tuple(notes), unit)


def _find_gutter(rows: list[Row]) -> int | None:
    """A blank column that parts the table from a much shorter one, such as a summary."""
    used = [any(cells) for cells in itertools.zip_longest(*(row.cells for row in rows))]
    for j in range(1, min(len(used), _usual_width(rows)[0])):
        if used[j - 1] and not used[j]:
            side = [cells for row in rows if any(cells := row.cells[j:])]
            # Names alone may head columns whose values start further down.
            more = len(side) > 1 or any(_is_value(cell) for cells in side for cell in cells)
            if more and 2 * len(side) <= sum(any(row.cells[:j]) for row in rows):
                return j
    return None


def _survey_headings(body: list[Row]) -> list[Row]:
    """The rows of questions and of import codes that Qualtrics puts below the names."""
    for count in (2, 1):
        cells = body[count - 1].cells if len(body) >= count else []
        if any(cell == "Response ID" or cell.startswith('{"ImportId"') for cell in cells):
            return body[:count]
    return []


def after_lines(text: str, count: int) -> str:
    """What follows the first ``count`` lines."""
    parts = text.split("\n", min(count, len(text) + 1))
    return parts[-1] if len(parts) > count else ""


def _first_data(rows: list[Row], width: int) -> int | None:
    """The first row with values in most of the columns that mostly hold values."""
    whole = [row for row in rows if len(row.cells) == width and row.filled]
    late = whole[len(whole) // 2 :][-20:]
    valued = [
        j
        for j, cells in enumerate(zip(*(row.cells for row in late), strict=True))
        if 2 * sum(map(_is_value, cells)) > sum(cell.lower() not in MISSING for cell in cells)
    ]
    for index, row in enumerate(rows):
        cells = [row.cells[j] for j in valued if j < len(row.cells) and row.cells[j]]
        fitting = sum(_is_value(cell) or cell.lower() in MISSING for cell in cells)
        # "Year,2024" above a wider table is no row of it.
        remark = width > 2 and not any(row.cells[2:]) and not any(map(_is_value, row.cells[:1]))
        if 2 * fitting > len(cells) and not row.is_comment and not remark:
            return index
    return None


def _find_header(rows: list[Row], width: int) -> int:
    """The fullest row of words above the data; among equals, the first after a blank line."""

    def named(row: Row) -> int:  # An index column has no name.
        return row.filled + (row.filled > 0 and row.cells[0] == "")

    used = sum(any(cells) for cells in itertools.zip_longest(*(row.cells for row in rows)))
    first = _first_data(rows, width)
    if first is None:
        most = min(width, max(map(named, rows)))
        first = 1 + next(
            index for index, row in enumerate(rows) if named(row) >= most and row.filled
        )
    gaps = list(itertools.accumulate(not row.filled for row in rows))
    above = [index for index in range(first) if 2 * named(rows[index]) > min(used, width)]

    def merit(index: int) -> tuple[object, ...]:
        row = rows[index]
        words = not any(map(_is_value, row.cells))
        fits = len(row.cells) <= width or not any(row.cells[width:])
        return fits, not row.is_comment, words, named(row), gaps[index], index * (width == 1)

    if above:
        return max(above, key=merit)
    # A header narrower than the rows is reported by them; names may also be numbers.
    adjoining = first and rows[first - 1].filled and len(rows[first - 1].cells) < width
    return (
        first - 1
        if adjoining and all(map(_is_value, rows[first].cells)) and not _counts_up(rows[first])
        else first
    )


def _counts_up(row: Row) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as default column names are."""
    cells = row.cells[row.cells[0] == "" :]
    return any(cells == [str(j + start) for j in range(len(cells))] for start in (0, 1))


def _find_grid(rows: list[Row], width: int) -> int:
    first = _first_data(rows, width)
    if first is None:
        return next(i for i, row in enumerate(rows) if len(row.cells) == width)
    row, rest = rows[first], rows[first + 1 :]
    numbered = width > 4 and _counts_up(row) and rest
    return first + bool(numbered and not any(row.cells[-1] in one.cells[1:] for one in rest))


def _names(header: Row, body: list[Row], from_r: bool, unit: str) -> list[str]:
    names = [" ".join(cell.split("\n")) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")  # As NumPy writes a header.
    width = _usual_width(body)[0]
    if len(names) > width > 0 and not any(names[width:]):
        del names[width:]
    elif width > len(names) and not any(any(row.cells[len(names) :]) for row in body):
        names += [""] * (width - len(names))
    elif width == len(names) + 1 and from_r and len({row.cells[0] for row in body}) == len(body):
        names.insert(0, "")  # R's write.table gives its row names no heading.

    given = [name for name in names if name]
    repeated = [name for name, times in collections.Counter(given).items() if times > 1]
    values = all(_is_value(name) or name.lower() in MISSING for name in given)
    if values and (repeated or not all(name.isalnum() for name in given)):
        raise InputError(
            f"{unit} {header.line} should name the columns, but holds values "
            f"({listing(given, 4)}). Add a {unit} of names, or give --no-header (header=False) to "
            "call them x0, x1 and so on."
        )
    if repeated:
        raise InputError(
            f"each column needs its own name, but {unit} {header.line} repeats "
            f"{listing(map(repr, repeated))}. Rename {plural(len(repeated), 'column')} or, if that "
            f"{unit} is not the header, give --skip N (skip= in Python)."
        )
    return names
