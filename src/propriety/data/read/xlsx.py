"""What the library would misread in an XLSX file: formulas, merged cells and stray ones."""

import collections
import functools
import io
import re
import zipfile

import polars as pl

from propriety._base.errors import InputError, listing
from propriety._base.types import Ints
from propriety.data.read.layout import numbered

# The library holds every cell up to the last row and column in use, at 32 bytes each.
_MOST_EMPTY_CELLS = 5_000_000
# A cell with a formula: its place, its other attributes and its stored value.
_FORMULA = re.compile(
    rb'<c r="(\w+)"([^>]*)><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>|<v ?/>)?</c>'
)
_MERGED_DOWN = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')
_CELL = re.compile(rb'<c r="([A-Z]+)\d+"([^>]*(?<!/)>.*?</c>)', re.S)
_TEXT = rb't="(s|inlineStr)'
_ROW = re.compile(rb'<row r="(\d+)"[^>]*(?<!/)>(.*?)(?=</row>)', re.S)
_UNCALCULATED, _SHARED = "#UNCALCULATED!", "#MERGED!"
# The text that stands in for a cell whose value is unknown, the reason, and what to do.
_UNKNOWN = {
    _UNCALCULATED: (
        "formulas that were never calculated",
        "Open the workbook in a spreadsheet and save it.",
    ),
    _SHARED: (
        "numbers or dates in merged cells, which may belong to each row or to all together",
        "Unmerge the cells and give each row its own.",
    ),
}


def checked(data: bytes) -> bytes:
    """An XLSX file with merged cells filled in, and uncalculated formulas marked as text.

    A program that leaves the calculation to a spreadsheet stores no value for a formula or, if it
    asks for a full calculation on loading, 0 for every one. The library would read them as stored.
    """
    archive = zipfile.ZipFile(io.BytesIO(data))
    names, marked = archive.namelist(), {}
    book = b"".join(archive.read(name) for name in names if name.endswith("workbook.xml"))
    for name in (name for name in names if re.search(r"worksheets/[^/]*$", name)):
        _refuse_stray_cells(xml := archive.read(name))
        stored = {value for _, _, value in _FORMULA.findall(xml)} if b"</f>" in xml else set()
        deferred = stored <= {b"", b"0"} and re.search(rb'fullCalcOnLoad="[1t]', book)
        if unknown := stored & ({b"", b"0"} if deferred else {b""}):
            marked[name] = xml = _FORMULA.sub(functools.partial(_marked, unknown), xml)
        if merged := _MERGED_DOWN.findall(xml):
            marked[name] = _filled_down(xml, merged)
    if not marked:
        return data
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in names:
            written.writestr(name, marked.get(name) or archive.read(name))
    return copy.getvalue()


def _filled_down(xml: bytes, merged: list[tuple[bytes, bytes, bytes]]) -> bytes:
    """A label that is merged down a column belongs to all its rows, but is stored in one.

    A number may be the rows' sum instead. It is taken for a label if it is first in its row, or if
    every merged value in its column recurs, as years do under each region.
    """
    ends = {(first, column): int(last) for column, first, last in merged}
    firsts, tops = {first for first, _ in ends}, collections.defaultdict(list)
    uses = collections.defaultdict[bytes, collections.Counter[bytes]](collections.Counter)
    for number, cells in (row.groups() for row in _ROW.finditer(xml) if row[1] in firsts):
        for place, (column, content) in enumerate(_CELL.findall(cells)):
            if (number, column) in ends:
                tops[number].append((column, content, not place or re.search(_TEXT, content)))
                uses[column][content.partition(b">")[2]] += 1
    recurring = {column for column, values in uses.items() if min(values.values()) > 1}
    running: dict[bytes, tuple[int, bytes]] = {}

    def filled(row: re.Match[bytes]) -> bytes:
        copies = [
            b'<c r="%b%b"%b' % (column, row[1], content)
            for column, (last, content) in running.items()
            if int(row[1]) <= last
        ]
        for column, content, is_label in tops.get(row[1], ()):
            shown = content if is_label or column in recurring else _as_text(_SHARED)
            running[column] = ends[row[1], column], shown
        return b"".join([row[0], *copies])

    return _ROW.sub(filled, xml)


def _marked(unknown: set[bytes], cell: re.Match[bytes]) -> bytes:
    # A formula whose result is the empty text has been calculated.
    if (cell[3] or b"") not in unknown or (b't="str"' in cell[2] and not cell[3]):
        return cell[0]
    return b'<c r="%b"%b' % (cell[1], _as_text(_UNCALCULATED))


def _as_text(text: str) -> bytes:
    """What follows the address of a cell that holds this text."""
    return b' t="inlineStr"><is><t>%b</t></is></c>' % text.encode()


def unknown_cells(columns: dict[str, pl.Series], rows: Ints) -> dict[str, str]:
    """The refusal of each column that has cells whose value is unknown."""
    return {
        name: f"Column {name!r} has {what}, on {numbered(rows[marks].tolist(), 'row')}. {advice}"
        for name, cells in columns.items()
        for text, (what, advice) in _UNKNOWN.items()
        if (marks := cells.eq_missing(text).to_numpy()).any()
    }


def _refuse_stray_cells(xml: bytes) -> None:
    last = re.match(rb'row r="(\d+)', xml[xml.rfind(b'row r="') :][:30])
    letters = next((n for n in (3, 2) if re.search(rb'c r="[A-Z]{%d}' % n, xml)), 1)
    if last and int(last[1]) * 26**letters > _MOST_EMPTY_CELLS:
        cells = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', xml) or [(b"A", b"1")]
        right = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
        width = sum(26**place * (code - 64) for place, code in enumerate(right[0][::-1]))
        if width * int(cells[-1][1]) > max(_MOST_EMPTY_CELLS, 20 * len(cells)):
            far = dict.fromkeys(b"".join(cell).decode() for cell in (right, cells[-1]))
            raise InputError(
                f"a sheet is almost empty, yet reaches to cell {listing(far)}. Delete any stray "
                "cell that lies far from the table."
            )
