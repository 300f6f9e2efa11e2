"""``evaluate``: one accumulator, filled from memory, from a stream or on a cluster."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from propriety._base.errors import InputError, listing, require
from propriety._base.partitions import OnWorkers, Partitions, is_dask, partition
from propriety.data.scan import Scan
from propriety.data.table import Table
from propriety.forecasts.evaluation.accumulator import (
    Accumulator,
    Rules,
    evaluate_cases,
    named_rules,
)
from propriety.forecasts.evaluation.result import Evaluation
from propriety.forecasts.inputs.choice import Survey
from propriety.forecasts.inputs.request import PER_CASE, Request, words_of
from propriety.forecasts.inputs.text import NAMING_ADVICE, no_cases


def evaluate(
    outcome: Any,
    forecast: Any = None,
    rule: Rules = None,
    *,
    data: Any = None,
    weight: Any = None,
    by: Any = None,
    labels: Sequence[Any] | None = None,
    event: Any = None,
    forecaster: Any = None,
    case: Any = None,
    percent: bool = False,
    clip: float | None = None,
    invalid: Literal["refuse", "drop"] = "refuse",
    decompose: bool | None = None,
) -> Evaluation:
    """Mean scores of forecasters on the cases they share, with their skill and decomposition.

    For two outcomes and any proper rule, score = miscalibration - discrimination + uncertainty,
    where the parts come from the isotonic regression of outcomes on forecasts (CORP).

    Args:
        outcome: What happened: an array, a column's name, or one-hot columns as a 2-D array, as
            ``{label: column}`` or as ``"home=COL,draw=COL,away=COL"``.
        forecast: One forecaster, a list of columns, or a mapping from names to forecasters. A
            forecaster is an array or column of the event's probability; or it has a column for
            each outcome, written as for ``outcome``. Text may start with ``NAME:``. By default,
            each other column of probabilities in ``data``.
        rule: A rule, a list, or a mapping from names to rules; by default, Brier and log.
        data: A data frame, a Table or a mapping of columns; an iterator of those, such as
            ``pr.io.scan_tables`` gives; or a Dask data frame. Without it, the other inputs may be
            Dask arrays or series.
        weight: Each case's importance. Scaling all weights changes nothing.
        by: Columns, or an array, that split the cases into groups.
        labels: The outcomes in their order. Columns that are named after them are matched by
            name, and others by position.
        event: The outcome that is forecast, if it is not 1, yes or true. With a column for each
            outcome, this one is scored against the rest.
        forecaster: In a long table, the column that names the forecaster.
        case: In a long table, the columns that name the case.
        percent: Forecasts run from 0 to 100.
        clip: Keep forecasts this far from 0 and 1.
        invalid: ``"drop"`` drops and counts the rows that would be refused. Rows with a missing
            value are always dropped and counted.
        decompose: False gives mean scores only. By default, data in several batches or partitions
            is decomposed until 10 million distinct forecasts are held; True lifts that limit.

    Examples:
        >>> from propriety.rules import brier
        >>> result = evaluate([0, 1, 0, 1], [0.25, 0.25, 0.5, 1.0], brier)
        >>> result.score, result.uncertainty
        (0.21875, 0.25)
    """
    rules = named_rules(rule)
    request = Request(
        outcome, forecast, weight, labels, event, forecaster, case, percent, clip, invalid, by
    )
    request = dataclasses.replace(request, words=words_of(rules.values()))
    empty = Accumulator(rules, decompose=decompose, event=event)
    if isinstance(data, Partitions) or is_dask(data):
        return _on_partitions(partition(data), request, empty)
    if any(map(is_dask, _leaves(_inputs(request)))):
        _refuse_long_table(request)
        return _on_partitions(_zipped(request, data), _without_inputs(request), empty)
    if not isinstance(data, Iterator):
        return evaluate_cases(request.read(data), rules, decompose)

    notes: list[str] = []
    again = data.again if isinstance(data, Scan) else None
    batches = _batches(data, notes)
    start = list(batches if forecaster is not None else itertools.islice(batches, 2))
    if not start:
        raise no_cases({})
    if len(start) == 1 or forecaster is not None:
        whole = start[0] if len(start) == 1 else Table.stack(start, start[0].source or "The data")
        found = evaluate_cases(request.read(whole), rules, decompose)
    else:
        # Popping lets go of the first batches, which a chain over the list would keep.
        first = (start.pop(0) for _ in range(2))
        found = _on_stream(itertools.chain(first, batches), request, empty, again)
    return _with_notes(found, notes)


def _with_notes(found: Evaluation, notes: Sequence[str]) -> Evaluation:
    return dataclasses.replace(found, notes=tuple(dict.fromkeys([*notes, *found.notes])))


def _batches(data: Iterator[Any], notes: list[str]) -> Iterator[Table]:
    """The batches that have rows; the reader's notes are added to the list."""
    for table in map(Table.of, data):
        notes += table.notes
        if len(table) or table.left_out:
            yield table


@contextlib.contextmanager
def _in_part(data: Any) -> Iterator[None]:
    """Say what the row numbers in an error count, unless they are those of a file."""
    try:
        yield
    except InputError as error:
        if getattr(data, "source", None) is None:
            error.args = (f"In one part of the data, counting rows from its first: {error}",)
        raise


def _on_stream(
    batches: Iterator[Table],
    request: Request,
    empty: Accumulator,
    again: Callable[[], Iterator[Table]] | None,
) -> Evaluation:
    """One pass, with forecasters chosen on the first batch; a second if the rest overturn that."""
    survey, chosen, running = Survey(), None, copy.copy(empty)
    failure: InputError | None = None
    for table in batches:
        if request.forecast is None:
            with _in_part(table):
                survey += request.survey(table)
        if failure is None:
            try:
                with _in_part(table):
                    if request.forecast is None:
                        chosen = chosen or survey.chosen()
                    running._add(request.read_part(table, chosen))
            except InputError as error:
                if request.forecast is not None or again is None:
                    raise
                failure = error  # It may be in a column that proves to be no forecaster.
    if request.forecast is not None:
        return running.result()
    if doubtful := sorted(set(survey.chosen()) ^ set(chosen or ())):
        if again is None:
            raise InputError(
                "The first rows and the later ones disagree on whether there are probabilities in "
                f"{listing(map(repr, doubtful))}. {NAMING_ADVICE}"
            )
        running = copy.copy(empty)
        for table in _batches(again(), []):
            running._add(request.read_part(table, survey.chosen()))
    elif failure:
        raise failure
    return _with_notes(running.result(), survey.notes())


def _refuse_long_table(request: Request) -> None:
    if request.forecaster is not None:
        raise InputError(
            "A long table must be in memory, because a case's rows may lie in different "
            "partitions. Leave out --scheduler, or pivot the table to a column a forecaster."
        )


def _on_partitions(parts: Any, request: Request, empty: Accumulator) -> Evaluation:
    _refuse_long_table(request)
    chosen, notes = None, ()
    if request.forecast is None and request.outcome is not None:
        survey = parts.sum(request.survey)
        chosen, notes = survey.chosen(), survey.notes()
    total = parts.sum(_accumulate, request, chosen, empty, len(parts.pieces))
    return _with_notes(total.result(), notes)


def _accumulate(
    piece: Any, request: Request, chosen: list[str] | None, empty: Accumulator, parts: int
) -> Accumulator:
    with _in_part(piece):
        if request.outcome is None:
            cases = dataclasses.replace(request, **piece).read_part()
        else:
            cases = request.read_part(piece, chosen)
    return copy.copy(empty)._add(cases, parts)


def _inputs(request: Request) -> dict[str, Any]:
    """The fields that have a value for each case."""
    return {name: getattr(request, name) for name in PER_CASE}


def _without_inputs(request: Request) -> Request:
    nothing: dict[str, Any] = dict.fromkeys(PER_CASE)
    return dataclasses.replace(request, **nothing)


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, Mapping):
        for item in nest.values():
            yield from _leaves(item)
    elif nest is not None:
        yield nest


def _zipped(request: Request, data: Any) -> Partitions[Any]:
    """Dask arrays or series, cut alike, as one mapping of the request's fields a partition."""
    inputs = _inputs(request)
    leaves = list(_leaves(inputs))
    if data is not None or not all(map(is_dask, leaves)):
        raise InputError("If any of the inputs is a Dask collection, all must be, with no data=.")
    arrays = [leaf for leaf in leaves if hasattr(leaf, "chunks")]
    # An array of unknown length has NaN for it, and cannot be cut again.
    known = [array for array in arrays if array.shape[0] >= 0]
    if len({array.shape[0] for array in known}) > 1:
        lengths = listing(f"{array.shape[0]:,}" for array in known)
        raise InputError(f"Every array needs the same number of rows, but they have {lengths}.")
    recut = {id(array): array.rechunk({0: known[0].chunks[0]}) for array in known}
    cut: dict[int, Any] = {id(leaf): partition(recut.get(id(leaf), leaf)) for leaf in leaves}
    counts = {len(parts.pieces) for parts in cut.values()}
    if len(counts) > 1:
        raise InputError(
            f"Dask collections given together need the same partitions, but they have "
            f"{listing(sorted(counts))}. Put them in one data frame, and give it as data=."
        )

    def piece(nest: Any, index: int) -> Any:
        if isinstance(nest, Mapping):
            return {key: piece(item, index) for key, item in nest.items()}
        return None if nest is None else cut[id(nest)].pieces[index]

    delayed = require("dask", "dask", "Working on a Dask collection").delayed
    return OnWorkers(delayed(piece(inputs, index)) for index in range(counts.pop()))
