"""A forecast hub in the hubverse layout, read as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, check_not_an_output
from propriety._base.progress import progress
from propriety.data.columns import ArrayColumn, TextColumn, as_text
from propriety.data.levels import Levels, Order
from propriety.data.table import Table
from propriety.forecasts.inputs.forms import samples

if TYPE_CHECKING:
    import polars as pl

MODEL, TYPE, CATEGORY, VALUE = "model_id", "output_type", "output_type_id", "value"
OUTCOME = "oracle_value"
_RANKED = ("ordinal", "binary")
_LINE, _FILE = "__line", "__file"
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SUFFIXES = (".csv", ".parquet", ".arrow")


class Hub(Table):
    """The rows of one target of a hub, which know how they are to be read.

    Attributes:
        reading: The keywords of a forecast function that the hub's layout settles.
        labels_order: Whether the configuration orders the categories, or only lists them.
        round_id: The column that names the round of each forecast, if there is one.
    """

    reading: dict[str, Any]
    labels_order: Order = "given"
    round_id: str | None

    def __init__(self, rows: Table) -> None:
        vars(self).update(vars(rows))

    def rounds(self) -> str | None:
        """The column of the rounds, if there are several and they have several cases."""
        count = len(self.labels(self.round_id)[1]) if self.round_id else 0
        return self.round_id if 1 < count <= self.groups(self.reading["case"]).max() else None

    def plain(self) -> Table:
        """The same rows as a table that settles nothing."""
        table = Table({})
        vars(table).update({name: vars(self)[name] for name in vars(table)})
        return table


def read_hub(folder: PathLike, target: str | None = None, *, where: Any = ()) -> Hub:
    """Read one target of a hubverse hub, for the ``data=`` of any forecast function.

    The ``pmf`` rows are read or, if the target has none, the ``sample`` rows. The function then
    needs no column's name: its outcome and forecast are None.

    Args:
        folder: It holds ``hub-config/tasks.json``, ``model-output`` and ``target-data``.
        target: The target's id. It may be left out if only one has such rows.
        where: The rows to read, as in ``read_table``. ``model_id`` names the model.
    """
    from propriety.data.read.options import ReadOptions, Selection

    root = Path(folder)
    try:
        tasks, target, kind = _tasks(root, target)
        keys, ids = tasks[0]["target"].get("target_keys") or {}, _task_ids(tasks)
        labels = _categories(tasks) if kind == "pmf" else []
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(
            f"{root}/hub-config/tasks.json is no hub's configuration: {error}."
        ) from error
    output = root / "model-output"
    files = sorted(file for file in output.glob("*/*") if file.suffix in _SUFFIXES)
    ids = {name: values for name, values in ids.items() if name not in keys}
    rows = _rows(files, [*ids, TYPE, CATEGORY, VALUE], [CATEGORY, VALUE], keys | {TYPE: kind})
    if not len(rows):
        raise InputError(f"No file in {output} has {kind} rows for the target {target!r}.")
    rows = rows.with_columns(
        rows[_FILE].replace_strict({str(f): f.parent.name for f in files}).alias(MODEL)
    )
    rows = _as_configured(rows.drop(TYPE), ids).sort(list(ids), maintain_order=True)
    case = [name for name in ids if rows[name].count()]
    table = _table(rows.select(MODEL, *case, CATEGORY, VALUE, _LINE, _FILE), str(root))
    if silent := sorted({file.parent.name for file in files} - set(rows[MODEL].unique())):
        table.notes = (f"Left out, having no {kind} rows for this target: {listing(silent)}.",)
    selection = Selection(ReadOptions(where=where).where)
    hub = Hub(selection.of(table))
    selection.require_rows()
    if labels:
        scale = tasks[0]["target"].get("target_type")
        hub.labels_order = "given" if scale in (*_RANKED, "date", "discrete") else "listed"
        # Other seasons have other weeks. An unlisted word has no place among ranked ones.
        unlisted = [x for x in hub.labels(CATEGORY)[1] if Levels(tuple(labels)).find(x) is None]
        if unlisted and scale not in _RANKED:
            labels = list(Levels.sorted(labels + unlisted))
    hub.reading = {
        "outcome": OUTCOME,
        "forecast": VALUE if kind == "pmf" else samples(VALUE),
        "forecaster": MODEL,
        "case": case,
        "category": CATEGORY,
        "truth": _oracle(root, ids, case, keys, kind),
        "labels": labels or None,
    }
    hub.round_id = next((task["round"] for task in tasks if task["round"] in case), None)
    return hub


def _allowed(entry: dict[str, Any]) -> list[Any]:
    return [*(entry.get("required") or ()), *(entry.get("optional") or ())]


def _every_task(root: Path) -> Iterator[dict[str, Any]]:
    """Each model task of each round, once for each of its targets."""
    path = root / "hub-config" / "tasks.json"
    if not path.is_file():
        raise InputError(
            f"{root} is a folder, but no forecast hub: it has no hub-config/tasks.json. To read "
            f"the tables in it, give a quoted pattern such as '{root / '*.csv'}'."
        )
    check_not_an_output(path)
    for one in json.loads(path.read_text("utf-8-sig"))["rounds"]:
        for task in one["model_tasks"]:
            for target in task["target_metadata"]:
                yield task | {"target": target, "round": one.get("round_id")}


def _tasks(root: Path, target: str | None) -> tuple[list[dict[str, Any]], str, str]:
    """The tasks that ask for a target, its id, and the type of row that is to be scored."""
    every = list(_every_task(root))
    kinds: dict[str, list[str]] = {}
    for task in every:
        kinds.setdefault(task["target"]["target_id"], []).extend(task["output_type"])
    usable = [name for name, own in kinds.items() if {"pmf", "sample"} & set(own)]
    choices = f"The targets with pmf or sample rows are {listing(map(repr, usable), 20) or 'none'}."
    if target is None and len(usable) != 1:
        raise InputError(f"Choose one of the hub's targets with --target NAME (target=). {choices}")
    place = Levels(tuple(kinds)).find(usable[0] if target is None else target)
    if place is None:
        raise InputError(f"The hub has no target {target!r}. {choices}")
    if (target := list(kinds)[place]) not in usable:
        raise InputError(
            f"The target {target!r} has only {listing(dict.fromkeys(kinds[target]))} rows, which "
            f"give no probabilities of discrete outcomes. {choices}"
        )
    kind = "pmf" if "pmf" in kinds[target] else "sample"
    tasks = [x for x in every if x["target"]["target_id"] == target and kind in x["output_type"]]
    return tasks, target, kind


def _task_ids(tasks: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """The columns that name a case, and the values that each may have."""
    ids: dict[str, dict[Any, None]] = {}
    for task in tasks:
        for name, entry in task["task_ids"].items():
            ids.setdefault(name, {}).update(dict.fromkeys(_allowed(entry)))
    return {name: list(values) for name, values in ids.items()}


def _categories(tasks: list[dict[str, Any]]) -> list[Any]:
    each = (_allowed(task["output_type"]["pmf"]["output_type_id"]) for task in tasks)
    return list(dict.fromkeys(label for labels in each for label in labels))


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
        if path.suffix != ".csv":
            frame = (pl.read_parquet if path.suffix == ".parquet" else pl.read_ipc)(file.read())
            if is_standard(frame.columns):
                return frame.cast({pl.Datetime: pl.Date}).cast(pl.String).with_row_index(_LINE)
        elif found := standard_cells(file, is_standard):
            return found[0].with_columns(pl.Series(_LINE, found[1], pl.UInt32))
    # It is not laid out as the hubverse asks. The nation's rows may be the sum of its states'.
    table = read_table(path, totals="keep")
    cells = {_LINE: pl.Series(table.row_numbers(np.arange(len(table))), dtype=pl.UInt32)}
    for name in (name for name in [*needed, *names] if name in table or name in needed):
        valued = name in (VALUE, OUTCOME) and table.kind(name) == "number"
        cells[name] = (ArrayColumn(table.numbers(name)) if valued else table._column(name)).text
    return pl.DataFrame(cells)


def _rows(
    files: list[Path], names: list[str], needed: list[str], wanted: dict[str, Any]
) -> pl.DataFrame:
    """The rows that have the ``wanted`` values. An absent column is blank, unless ``needed``."""
    import polars as pl

    from propriety.data.read.layout import MISSING

    frames = [pl.DataFrame(schema=dict.fromkeys([*names, _FILE], pl.String) | {_LINE: pl.UInt32})]
    tests = [pl.col(name) == str(value) for name, value in wanted.items()]
    with progress("Reading the hub") as done:
        for count, path in enumerate(files):
            if not len(frame := _file(path, names, [*wanted, *needed])):
                continue
            kept = [name for name in [*names, _LINE] if name in frame]
            own = frame.lazy().filter(pl.lit(True), *tests)
            frames.append(own.select(*kept, pl.lit(str(path)).alias(_FILE)).collect())
            done(count / len(files))
    cells = pl.col(names)
    gaps = pl.when(~cells.str.to_lowercase().is_in(MISSING)).then(cells).name.keep()
    return pl.concat(frames, how="diagonal").rechunk().with_columns(gaps)


def _as_configured(rows: pl.DataFrame, ids: dict[str, list[Any]]) -> pl.DataFrame:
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
            raise _table(rows, "").refusal(name, spelt, "dates written as 2024-01-31", "")
        found[text] = days.pop()
    return found


def _table(rows: pl.DataFrame, source: str) -> Table:
    names = (name for name in rows.columns if name not in (_LINE, _FILE))
    columns = {name: TextColumn(as_text(rows[name]), decimal=".") for name in names}
    lines, files = rows[_LINE].to_numpy().astype(np.int64), rows[_FILE].to_numpy()
    return Table(columns, rows=lines, unit="line", source=source, files=files)


def _oracle(
    root: Path, ids: dict[str, list[Any]], case: list[str], keys: dict[str, Any], kind: str
) -> Table:
    """The target's outcomes, each as it was last revised."""
    import polars as pl

    found = (root / "target-data").glob("oracle-output*")
    files = sorted(x for one in found for x in (one, *one.rglob("*")) if x.suffix in _SUFFIXES)
    if not files:
        raise InputError(f"The hub has no outcomes: {root}/target-data has no oracle-output file.")
    rows = _rows(files, [*ids, *keys, TYPE, CATEGORY, OUTCOME, "as_of"], [OUTCOME], {})
    for name, value in keys.items():
        rows = rows.filter(pl.col(name).is_null() | (pl.col(name) == str(value)))
    rows, own = _as_configured(rows, ids), pl.col(TYPE).fill_null(kind)
    # The rows for quantiles, means and samples all hold the observed value.
    rows = rows.filter(own == "pmf" if kind == "pmf" else ~own.is_in(["pmf", "cdf"]))
    known = [name for name in case if rows[name].count()]
    if not known:
        raise InputError(f"{files[0]} has no outcomes for the {kind} rows of this target.")
    latest = pl.col("as_of").eq_missing(pl.col("as_of").max().over(known))
    names = [*known, *([CATEGORY] if kind == "pmf" else []), OUTCOME]
    rows = rows.filter(latest).unique(names, keep="first", maintain_order=True)
    return _table(rows.select(*names, _LINE, _FILE), "the hub's outcomes")
