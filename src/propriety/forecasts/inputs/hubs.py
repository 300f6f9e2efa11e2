"""A forecast hub in the hubverse layout, read as it is."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, check_not_an_output
from propriety.data.levels import Levels, Order
from propriety.data.table import Table
from propriety.forecasts.inputs.forms import samples
from propriety.forecasts.inputs.hub_files import (
    CATEGORY,
    FILE,
    LINE,
    MODEL,
    OUTCOME,
    TYPE,
    VALUE,
    as_configured,
    as_table,
    hub_rows,
    oracle,
    oracle_files,
    tables_among,
)

_RANKED = ("ordinal", "binary")


class Hub(Table):
    """The rows of one target of a hub, which know how they are to be read.

    Attributes:
        reading: The keywords of a forecast function that the hub's layout settles.
        labels_order: Whether the configuration orders the categories, or only lists them.
        round_id: The column that names the round of each forecast, if there is one.
        outcomes: Gives the target's outcomes from tables that are laid out as ``oracle-output``.
    """

    reading: dict[str, Any]
    labels_order: Order = "given"
    round_id: str | None
    outcomes: Callable[[Sequence[Path | Table]], Table]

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
    files, unread = tables_among(output.glob("*/*"))
    ids = {name: values for name, values in ids.items() if name not in keys}
    rows = hub_rows(files, [*ids, TYPE, CATEGORY, VALUE], [CATEGORY, VALUE], keys | {TYPE: kind})
    if not len(rows):
        raise InputError(f"No file in {output} has {kind} rows for the target {target!r}.")
    rows = rows.with_columns(
        rows[FILE].replace_strict({str(f): f.parent.name for f in files}).alias(MODEL)
    )
    rows = as_configured(rows.drop(TYPE), ids).sort(list(ids), maintain_order=True)
    case = [name for name in ids if rows[name].count()]
    table = as_table(rows.select(MODEL, *case, CATEGORY, VALUE, LINE, FILE), str(root))
    if silent := sorted({file.parent.name for file in files} - set(rows[MODEL].unique())):
        table.notes = (f"Left out, having no {kind} rows for this target: {listing(silent)}.",)
    if unread:
        table.notes += (f"Passed over, being no tables: {listing(x.name for x in unread)}.",)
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
    hub.outcomes = functools.partial(oracle, ids, case, keys, kind)
    hub.reading = {
        "outcome": OUTCOME,
        "forecast": VALUE if kind == "pmf" else samples(VALUE),
        "forecaster": MODEL,
        "case": case,
        "category": CATEGORY,
        "truth": hub.outcomes(oracle_files(root)),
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
