"""The files of a hub: its forecasts and outcomes, as rows of text in one spelling."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from propriety._base.errors import InputError
from propriety._base.progress import progress
from propriety.data.columns import ArrayColumn, TextColumn, as_text
from propriety.data.levels import Levels
from propriety.data.table import Table

if TYPE_CHECKING:
    import polars as pl

MODEL, TYPE, CATEGORY, VALUE = "model_id", "output_type", "output_type_id", "value"
OUTCOME = "oracle_value"
LINE, FILE = "__line", "__file"
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_AS_OF = "as_of"
# Formats that the hubverse does not ask for are read only if named as a round or as its outcomes.
_STANDARD = re.compile(r"[^.~].*\.(csv|parquet|arrow)", re.I)
_NAMED = re.compile(r"(\d{4}-\d\d-\d\d|oracle-output).*")
_TABLE = re.compile(r"\.(tsv|pq|feather|xlsx?|gz|xz|bz2|zip)", re.I)


def tables_among(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The files to read, and others that are named like them. A standard copy hides the rest."""
    files = sorted(filter(Path.is_file, paths))
    standard = [x for x in files if _STANDARD.fullmatch(x.name)]
    stems = {x.with_name(x.name.split(".")[0]) for x in standard}
    named = (x for x in files if _NAMED.fullmatch(x.name))
    others = [x for x in named if x.with_name(x.name.split(".")[0]) not in stems]
    tables = [x for x in others if _TABLE.fullmatch(x.suffix)]
    return sorted(standard + tables), sorted({*others} - {*tables})


def _file(path: Path, names: list[str], needed: list[str]) -> pl.DataFrame:
    """A file's cells as text, so that a location such as 06 keeps its zero, with their lines."""
    import polars as pl

    from propriety.data.read.formats import open_bytes
    from propriety.data.read.tables import blaming, read_table
    from propriety.data.read.text import standard_cells

    def is_standard(columns: Collection[str]) -> bool:
        heading = Table(dict.fromkeys(columns, ()))
        return all(name in columns for name in [*needed, *filter(heading.__contains__, names)])

    with open_bytes(path) as file, blaming(str(path)):
        if path.suffix in (".parquet", ".arrow"):
            frame = (pl.read_parquet if path.suffix == ".parquet" else pl.read_ipc)(file.read())
            if is_standard(frame.columns):
                return frame.cast({pl.Datetime: pl.Date}).cast(pl.String).with_row_index(LINE)
        elif path.suffix == ".csv" and (found := standard_cells(file, is_standard)):
            return found[0].with_columns(pl.Series(LINE, found[1], pl.UInt32))
    # It is not laid out as the hubverse asks. The nation's rows may be the sum of its states'.
    return _cells(read_table(path, totals="keep"), names, needed)


def _cells(table: Table, names: list[str], needed: list[str]) -> pl.DataFrame:
    import polars as pl

    cells = {LINE: pl.Series(table.row_numbers(np.arange(len(table))), dtype=pl.UInt32)}
    for name in (name for name in [*needed, *names] if name in table or name in needed):
        valued = name in (VALUE, OUTCOME) and table.kind(name) == "number"
        cells[name] = (ArrayColumn(table.numbers(name)) if valued else table._column(name)).text
    return pl.DataFrame(cells)


def hub_rows(
    files: Sequence[Path | Table], names: list[str], needed: list[str], wanted: dict[str, Any]
) -> pl.DataFrame:
    """The rows that have the ``wanted`` values. An absent column is blank, unless ``needed``."""
    import polars as pl

    from propriety.data.read.layout import MISSING

    frames = [pl.DataFrame(schema=dict.fromkeys([*names, FILE], pl.String) | {LINE: pl.UInt32})]
    tests = [pl.col(name) == str(value) for name, value in wanted.items()]
    with progress("Reading the hub") as done:
        for count, one in enumerate(files):
            if isinstance(one, Table):
                path, frame = Path(one.source or "the truth"), _cells(one, names, needed)
            else:
                path, frame = one, _file(one, names, [*wanted, *needed])
            if not len(frame):
                continue
            # Arrow writes a column that partitions the data in the folder's name, as target=flu.
            folders = dict(part.split("=", 1) for part in path.parent.parts if "=" in part)
            frame = frame.with_columns(
                pl.lit(unquote(x)).alias(name) for name, x in folders.items() if name not in frame
            )
            kept = [name for name in [*names, LINE] if name in frame]
            own = frame.lazy().filter(pl.lit(True), *tests)
            frames.append(own.select(*kept, pl.lit(str(path)).alias(FILE)).collect())
            done(count / len(files))
    cells = pl.col(names)
    gaps = pl.when(~cells.str.to_lowercase().is_in(MISSING)).then(cells).name.keep()
    return pl.concat(frames, how="diagonal").rechunk().with_columns(gaps)


def as_configured(rows: pl.DataFrame, ids: dict[str, list[Any]]) -> pl.DataFrame:
    """Task ids as the configuration spells them, where a file has 6 for 06 or 1.0 for 1."""
    for name, allowed in ids.items():
        levels, cells = Levels(tuple(allowed)), rows[name].str.strip_chars().replace("", None)
        places = {text: levels.find(text) for text in set(cells.drop_nulls().unique()) - {*allowed}}
        spelt = {text: str(allowed[at]) for text, at in places.items() if at is not None}
        if allowed and all(_ISO_DAY.fullmatch(str(x)) for x in allowed):
            odd = [text for text in places if not _ISO_DAY.fullmatch(text)]
            spelt |= _days(rows.with_columns(cells), name, odd, allowed)
        rows = rows.with_columns(cells.replace(spelt))
    return rows


def _days(rows: pl.DataFrame, name: str, texts: list[str], allowed: list[str]) -> dict[str, str]:
    """Dates that a spreadsheet has respelt, each as the one allowed day that it can mean."""
    from propriety.data import times

    found = {}
    for text in texts:
        readings = times.every_reading(as_text([text])).values()
        days = {str(day[0].astype("datetime64[D]")) for day in readings}
        if len(days := days & {*allowed}) != 1:
            spelt = rows[name].eq_missing(text).to_numpy()
            raise as_table(rows, "").refusal(name, spelt, "dates written as 2024-01-31", "")
        found[text] = days.pop()
    return found


def as_table(rows: pl.DataFrame, source: str) -> Table:
    names = (name for name in rows.columns if name not in (LINE, FILE))
    columns = {name: TextColumn(as_text(rows[name]), decimal=".") for name in names}
    lines, files = rows[LINE].to_numpy().astype(np.int64), rows[FILE].to_numpy()
    return Table(columns, rows=lines, unit="line", source=source, files=files)


def oracle_files(root: Path) -> list[Path]:
    found = (root / "target-data").glob("oracle-output*")
    if not (files := tables_among(x for one in found for x in (one, *one.rglob("*")))[0]):
        raise InputError(f"The hub has no outcomes: {root}/target-data has no oracle-output file.")
    return files


def _vintages(rows: pl.DataFrame, ids: dict[str, list[Any]]) -> pl.Series:
    """The order of the revisions. The tasks' own dates may show which of day and month is first."""
    import polars as pl

    from propriety.data import times

    cells = rows[_AS_OF].str.strip_chars()
    if cells.drop_nulls().unique().len() < 2 or cells.str.contains(f"^{_ISO_DAY.pattern}$").all():
        return cells

    def readable(text: pl.Series) -> dict[str, Any]:
        every = times.every_reading(text).items()
        return {order: x for order, x in every if np.isnat(x).sum() == text.null_count()}

    found = readable(cells)
    for name in ids:
        shown = readable(rows[name].unique())
        found = {order: x for order, x in found.items() if order in shown} or found
    ranks = [pl.Series(_AS_OF, x).rank("dense") for x in found.values()]
    if not ranks or not all(map(ranks[0].equals, ranks)):
        known = (cells.is_first_distinct() & cells.is_not_null()).to_numpy()
        raise as_table(rows, "").refusal(_AS_OF, known, "dates written as 2024-01-31", "")
    return ranks[0]


def oracle(
    ids: dict[str, list[Any]],
    case: list[str],
    keys: dict[str, Any],
    kind: str,
    files: Sequence[Path | Table],
) -> Table:
    """The target's outcomes, each as it was last revised."""
    import polars as pl

    rows = hub_rows(files, [*ids, *keys, TYPE, CATEGORY, OUTCOME, _AS_OF], [OUTCOME], {})
    rows = rows.with_columns(_vintages(rows, ids))
    for name, value in keys.items():
        rows = rows.filter(pl.col(name).is_null() | (pl.col(name) == str(value)))
    rows, own = as_configured(rows, ids), pl.col(TYPE).fill_null(kind)
    # The rows for quantiles, means and samples all hold the observed value.
    rows = rows.filter(own == "pmf" if kind == "pmf" else ~own.is_in(["pmf", "cdf"]))
    known = [name for name in case if rows[name].count()]
    if not known:
        raise InputError(f"The oracle-output has no outcomes for the {kind} rows of this target.")
    latest = pl.col(_AS_OF).eq_missing(pl.col(_AS_OF).max().over(known))
    names = [*known, *([CATEGORY] if kind == "pmf" else []), OUTCOME]
    rows = rows.filter(latest).unique(names, keep="first", maintain_order=True)
    return as_table(rows.select(*names, LINE, FILE), "the hub's outcomes")
