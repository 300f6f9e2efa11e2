"""Reading cases a part at a time: from memory, from a stream of batches, or on a Dask cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar

from propriety._base.errors import InputError, listing, require
from propriety._base.partitions import InMemory, OnWorkers, Partitions, is_dask, partition
from propriety._base.progress import progress
from propriety.data.alignment import leaves, mapped
from propriety.data.scan import Scan
from propriety.data.table import Table
from propriety.forecasts.inputs import forms
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import Survey
from propriety.forecasts.inputs.request import PER_CASE, Request
from propriety.forecasts.inputs.text import NAMING_ADVICE, no_cases


class Sink(Protocol):
    """What keeps, of each batch of cases, as much as its job needs."""

    def _add(self, cases: Cases) -> Self: ...


S = TypeVar("S", bound=Sink)


def filled(
    request: Request, data: Any, start: Callable[[int], S]
) -> tuple[Partitions[S], tuple[str, ...]]:
    """Sinks that have been given all the cases between them, and notes on the reading.

    Each Dask partition fills a sink where it is, and other data fill one. ``start(parts)`` makes an
    empty sink for one of so many parts; it is told 0 if the data come whole, in one batch.
    """
    if isinstance(data, Partitions) or is_dask(data):
        return _on_partitions(partition(data), request, start)
    if any(map(is_dask, leaves(inputs := _inputs(request)))):
        _require_whole_cases(request)
        pieces, blank = _zipped(inputs, data), _with_inputs(request, mapped(lambda _: (), inputs))
        return pieces.map(_fill_from_arrays, blank, start, len(pieces.pieces)), ()
    notes: list[str] = []
    if isinstance(data, Iterator):
        again = data.again if isinstance(data, Scan) else None
        batches, whole = _batches(data, notes), _spans_rows(request)
        first = list(batches if whole else itertools.islice(batches, 2))
        if not first:
            raise no_cases({})
        if len(first) > 1 and not whole:
            # Popping lets go of the first batches, which a chain over the list would keep.
            batches = itertools.chain((first.pop(0) for _ in range(2)), batches)
            with progress("Reading"):
                sink, chosen = _on_stream(batches, request, start, again)
            return InMemory([sink]), (*notes, *chosen)
        data = first[0] if len(first) == 1 else Table.stack(first, first[0].source or "The data")
    cases = request.read_part(data, whole=True) if request.gaps else request.read(data)
    return InMemory([start(0)._add(cases)]), tuple(notes)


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
    start: Callable[[int], S],
    again: Callable[[], Iterator[Table]] | None,
) -> tuple[S, tuple[str, ...]]:
    """One pass, with forecasters chosen on the first batch; a second if the rest overturn that."""
    survey, chosen, running = Survey(), None, start(1)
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
        return running, ()
    if doubtful := sorted(set(survey.chosen()) ^ set(chosen or ())):
        if again is None:
            raise InputError(
                "The first rows and the later ones disagree on whether there are probabilities in "
                f"{listing(map(repr, doubtful))}. {NAMING_ADVICE}"
            )
        running = start(1)
        for table in _batches(again(), []):
            running._add(request.read_part(table, survey.chosen()))
    elif failure:
        raise failure
    return running, survey.notes()


def _spans_rows(request: Request) -> bool:
    """Whether reading a case takes several rows, which may lie in different parts."""
    return request.category is not None or (request.forecaster is not None and not request.gaps)


def _require_whole_cases(request: Request) -> None:
    if _spans_rows(request):
        raise InputError(
            "A long table must be in memory, because a case's rows may lie in different "
            "partitions. Leave out --scheduler, or pivot the table to a column a forecaster."
        )


def _on_partitions(
    parts: Partitions[Any], request: Request, start: Callable[[int], S]
) -> tuple[Partitions[S], tuple[str, ...]]:
    _require_whole_cases(request)
    chosen, notes = None, tuple[str, ...]()
    if request.forecast is None:
        survey = parts.sum(request.survey)
        chosen, notes = survey.chosen(), survey.notes()
    return parts.map(_fill, request, chosen, start, len(parts.pieces)), notes  # type: ignore[attr-defined]


def _fill(
    piece: Any, request: Request, chosen: list[str] | None, start: Callable[[int], S], parts: int
) -> S:
    with _in_part(piece):
        cases = request.read_part(piece, chosen)
    return start(parts)._add(cases)


def _fill_from_arrays(
    inputs: dict[str, Any], request: Request, start: Callable[[int], S], parts: int
) -> S:
    return _fill(None, _with_inputs(request, inputs), None, start, parts)


def _inputs(request: Request) -> dict[str, Any]:
    """The fields that were given with a value for each case."""
    return {name: forms.bare(x) for name in PER_CASE if (x := getattr(request, name)) is not None}


def _with_inputs(request: Request, inputs: dict[str, Any]) -> Request:
    """The request with these values in place of its own, in the same forms."""
    values = {name: forms.refilled(getattr(request, name), x) for name, x in inputs.items()}
    return dataclasses.replace(request, **values)


def _zipped(inputs: dict[str, Any], data: Any) -> OnWorkers[Any]:
    """Dask arrays or series, cut alike, as one mapping of the request's fields a partition."""
    if data is not None or not all(map(is_dask, every := leaves(inputs))):
        raise InputError("If any of the inputs is a Dask collection, all must be, with no data=.")
    arrays = [leaf for leaf in every if hasattr(leaf, "chunks")]
    # An array of unknown length has NaN for it, and cannot be cut again.
    known = [array for array in arrays if array.shape[0] >= 0]
    if len({array.shape[0] for array in known}) > 1:
        lengths = listing(f"{array.shape[0]:,}" for array in known)
        raise InputError(f"Every array needs the same number of rows, but they have {lengths}.")
    recut = {id(array): array.rechunk({0: known[0].chunks[0]}) for array in known}
    cut: dict[int, Any] = {id(leaf): partition(recut.get(id(leaf), leaf)) for leaf in every}
    counts = {len(parts.pieces) for parts in cut.values()}
    if len(counts) > 1:
        raise InputError(
            f"Dask collections given together need the same partitions, but they have "
            f"{listing(sorted(counts))}. Put them in one data frame, and give it as data=."
        )

    def piece(index: int) -> Any:
        return mapped(lambda leaf: cut[id(leaf)].pieces[index], inputs)

    delayed = require("dask", "dask", "Working on a Dask collection").delayed
    return OnWorkers(delayed(piece(index)) for index in range(counts.pop()))
