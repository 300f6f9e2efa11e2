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
_ROW = re.compile(rb'<row r="(\d+)"[^>]*(?<!/)>(.*?)(?=</row>)', re.S)
_UNCALCULATED, _SHARED = "#UNCALCULATED!", "#MERGED!"
# The text that stands in for a cell whose value is unknown, the reason, and what to do.
_UNKNOWN = {
    _UNCALCULATED: (
        "formulas that were never calculated",
        "Open the workbook in a spreadsheet and save it.",
    ),
    _SHARED: (
        "numbers in merged cells, which may be each row's or their sum",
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

    A number is taken for a label only if the cells to its left are merged too, as in an index.
    """
    starting = collections.defaultdict(list)
    for column, first, last in merged:
        starting[first].append((column, int(last)))
    running: dict[bytes, tuple[int, bytes]] = {}

    def filled(row: re.Match[bytes]) -> bytes:
        number, cells = row[1], row[2]
        copies = [
            b'<c r="%b%b"%b' % (column, number, content)
            for column, (last, content) in running.items()
            if int(number) <= last
        ]
        for column, last in starting.get(number, ()):
            running[column] = last, b"/>"
        nested = True
        for column, content in _CELL.findall(cells) if number in starting else ():
            last, known = running.get(column, (0, b""))
            nested &= last >= int(number)
            if known == b"/>":
                is_label = nested or re.search(rb't="(s|inlineStr)', content)
                running[column] = last, content if is_label else _as_text(_SHARED)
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
