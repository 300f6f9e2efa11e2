"""From a table to rows of states: which columns are variables, and what their states are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.partitions import OnWorkers, Partitions, partition
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Ints
from propriety.data.rows import Rows, Weighting
from propriety.data.table import Table, label_key
from propriety.models.fields.network.layout import States
from propriety.models.fields.network.states import lookup, negative_first, ordered

MOST_STATES = 32
_NA = "If a value stands for a missing one, say so with --na VALUE (na= in read_table)."
_CHOOSE = "--exclude A,B or --columns A,B (exclude= or columns= in Python)"


@dataclass(frozen=True)
class Coded:
    """Rows of states, (rows, variables) with -1 for missing, and how much each counts."""

    codes: Ints
    rows: Rows
    observed: Bools | None = None  # Once the gaps are filled: which cells are data.

    def take(self, picked: Any) -> Coded:
        """The rows that a mask, slice or index array picks."""
        observed = None if self.observed is None else self.observed[picked]
        return Coded(self.codes[picked], self.rows.take(picked), observed)


def gathered(pieces: Partitions[Coded]) -> Coded:
    """All partitions' rows in this process, at a byte a cell."""
    parts = pieces.collect(Coded.take, slice(None))
    each = [part.rows for part in parts]
    rows = Rows(
        *(np.concatenate(x) for x in zip(*((r.weight, r.frequency) for r in each), strict=True))
    )
    named = [r.cluster_names[r.cluster] for r in each if r.cluster_names is not None]
    if named:
        names, cluster = np.unique(np.concatenate(named), return_inverse=True)
        rows = replace(rows, cluster=cluster, cluster_names=names)
    return Coded(np.concatenate([part.codes for part in parts]), rows)


@dataclass(frozen=True)
class Data:
    """The usable rows of a table, wherever its partitions are."""

    states: States
    pieces: Partitions[Coded]
    dropped: dict[str, int]
    notes: list[str]
    incomplete: bool  # Whether rows were dropped for a gap in them.


@dataclass(frozen=True)
class _Survey:
    """What one partition holds in one column; ``labels`` stops soon after the most allowed."""

    labels: list[Any]
    distinct: bool
    remarks: bool
    refusal: str | None = None


@dataclass(frozen=True)
class _Piece:
    codes: dict[str, Ints]
    surveys: dict[str, _Survey]
    rows: Rows


def read(
    data: Any,
    weighting: Weighting,
    *,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    orders: States | None,
    most: int,
    keep_incomplete: bool,
) -> Data:
    """Choose the variables, each with up to ``most`` states, and encode the usable rows."""
    parts = partition(data)
    if isinstance(parts, OnWorkers):
        _require_names(weighting)
    pieces = parts.map(_read, weighting, columns, exclude, list((orders or {}).values()), most)
    states, notes = _choose(pieces.collect(_surveys), most, chosen=columns is not None)
    states |= ordered(states, orders)
    pairs = dict.fromkeys(x for x in states.values() if len(x) == 2 and x not in ((0, 1), (-1, 1)))
    if pairs:
        codings = listing(f"{high!r} against {low!r}" for low, high in pairs)
        notes.append(f"Coded as 1: {codings}. --states (states=) sets another order.")
    coded = pieces.map(_encode, states)
    idle, incomplete, usable, gaps = coded.sum(_census, keep_incomplete)
    if incomplete[0] and not usable[0]:
        raise _no_complete_row(states, gaps, int(incomplete[0]))
    if not usable[0]:
        raise InputError("There are no rows to fit: every weight or frequency is 0.")
    coded = coded.map(_usable, keep_incomplete)
    if any(len(labels) > 2 for labels in states.values()):
        seen = coded.sum(_occurring) > 0
        kept = {
            name: tuple(label for label, occurs in zip(labels, row, strict=False) if occurs)
            for (name, labels), row in zip(states.items(), seen, strict=True)
        }
        if lost := [f"{x} in {n!r}" for n in states for x in states[n] if x not in kept[n]]:
            notes.append(f"Left out states that no usable row has: {listing(lost)}.")
            states, coded = kept, coded.map(_renumber, seen.cumsum(axis=1) - 1)
    why = "with no observed value" if keep_incomplete else "with a missing value"
    if incomplete[0] > usable[0] and not keep_incomplete:
        notes.append("Most rows are incomplete; --missing impute (missing='impute') keeps them.")
    dropped = {why: int(incomplete[0]), "with a weight or frequency of 0": int(idle[0])}
    return Data(states, coded, dropped, notes, bool(incomplete[0]) and not keep_incomplete)


def _require_names(weighting: Weighting) -> None:
    cluster = weighting.cluster
    specs = [weighting.weight, weighting.frequency]
    specs += cluster if isinstance(cluster, list | tuple) else [cluster]
    if not all(spec is None or isinstance(spec, str) for spec in specs):
        raise InputError(
            "With a Dask collection, weight, frequency and cluster must be names of its columns."
        )


def _read(
    piece: Any,
    weighting: Weighting,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    scales: list[Sequence[Any]],
    most: int,
) -> _Piece:
    table = Table.of(_narrowed(piece))
    roles = weighting.columns(table)
    others = {*roles, *_matching(table, exclude)}
    names = list(table.names) if columns is None else _matching(table, columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Each variable may be given once, but {twice!r} is given twice.")
    if columns is not None and (both := [name for name in names if name in roles]):
        raise InputError(f"{both[0]!r} cannot both be a variable and weight or group the rows.")
    codes, surveys = dict[str, Ints](), {}
    for name in (name for name in names if name not in others):
        column, labels = _categories(table, name)
        filled = int(np.count_nonzero(column >= 0))
        distinct = len(table) < 3 or 2 < len(labels) == filled
        words = all(isinstance(label, str) for label in labels) and 2 * filled <= len(table)
        remarks = words and (not 2 <= len(labels) <= most or 2 * len(labels) > filled)
        refusal = _refusal(table, name, column, labels, scales, most)
        surveys[name] = _Survey(labels[: MOST_STATES + 1], distinct, remarks, refusal)
        codes[name] = column.astype(np.int8, copy=False)
    return _Piece(codes, surveys, weighting.rows(table))


def _matching(table: Table, names: Sequence[str]) -> list[str]:
    """The columns named, where ``*`` stands for any text unless a column has just that name."""
    found = []
    for name in names:
        wild = "*" in str(name) and name not in table
        pattern = ".*".join(map(re.escape, str(name).split("*")))
        matches = [x for x in table.names if re.fullmatch(pattern, x, re.I | re.S)] if wild else []
        found += matches or [table.resolve(name)]
    return found


def _narrowed(data: Any) -> Any:
    """A matrix of small whole numbers as bytes, column by column, which is far quicker to read."""
    if type(data) is not np.ndarray or data.ndim != 2 or data.dtype.kind not in "iuf":
        return data
    narrow = np.empty(data.shape, np.int8, order="F")

    def copied(part: slice) -> bool:
        with np.errstate(invalid="ignore"):
            narrow[part] = own = data[part].astype(np.int8)
        return bool((own == data[part]).all())

    return narrow if all(parallel_map(copied, chunks(len(data), 2048))) else data


def _categories(table: Table, name: str) -> tuple[Ints, list[Any]]:
    """``Table.categories``, in which 0/1, no/yes and false/true are all 0 and 1."""
    if table.kind(name) in ("number", "boolean"):
        values = np.ascontiguousarray(table.numbers(name))
        one, gap = values == 1, np.isnan(values)
        ones, zeros = np.count_nonzero(one), np.count_nonzero(values == 0)
        if ones + zeros + np.count_nonzero(gap) == len(values):
            codes = (one if zeros else np.zeros_like(one)).view(np.int8) - gap.view(np.int8)
            return codes, [0] * bool(zeros) + [1] * bool(ones)
    codes, labels = table.categories(name)
    distinct = _distinct(labels)
    if len(distinct) == len(labels):
        return codes, labels
    return lookup(labels, distinct)[codes], distinct


def _distinct(labels: Iterable[Any]) -> list[Any]:
    """The first spelling of each label."""
    first: dict[object, Any] = {}
    for label in labels:
        first.setdefault(label_key(label), label)
    return list(first.values())


def _refusal(
    table: Table, name: str, codes: Ints, labels: list[Any], scales: list[Sequence[Any]], most: int
) -> str | None:
    """Why a column with stray cells is no variable, worded here where its lines are known."""
    if labels == [0, 1] or len(labels) > MOST_STATES:
        return None
    # A table reads yes and no as numbers, but "don't know" beside them is one more word.
    words = all(any(map(str.isalpha, str(label))) for label in labels)
    declared = any((lookup(labels, scale) != -2).all() for scale in scales)
    if table.kind(name) == "mixed" and not (words or declared):
        advice = f"{_NA} If it is an answer, list the states with --states A,B,C (states=)."
        return str(table.refusal(name, table.bad_cells(name), "numbers or words, not both", advice))
    if len(labels) > most:
        common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:most]
        rare = (codes >= 0) & ~np.isin(codes, common)
        if 4 * rare.sum() <= len(rare):  # With more, the column is a scale and has no strays.
            return str(table.refusal(name, rare, "two values", _ways_out(most, len(labels))))
    return None


def _ways_out(most: int, found: int) -> str:
    leave = f"Leave columns out with {_CHOOSE}."
    if found > MOST_STATES or most > 2:
        return leave
    return f"{_NA} For more states, use --categorical (pr.models.CategoricalNetwork). {leave}"


def _surveys(piece: _Piece) -> dict[str, _Survey]:
    return piece.surveys


def _choose(
    partitions: list[dict[str, _Survey]], most: int, *, chosen: bool
) -> tuple[dict[str, tuple[Any, ...]], list[str]]:
    """The variables with their states. Ids, remarks and blanks are left out unless ``chosen``."""
    states, ids, empty, remarks, refused = {}, [], [], [], {}
    for name in partitions[0]:
        surveys = [partition[name] for partition in partitions]
        labels = _merged([survey.labels for survey in surveys])
        one_word = len(labels) == 1 and isinstance(labels[0], str)
        if not chosen and len(labels) > 2 and all(survey.distinct for survey in surveys):
            ids.append(name)
        elif not labels:
            empty.append(name)
        elif not chosen and (one_word or all(survey.remarks for survey in surveys)):
            remarks.append(name)
        elif refusal := next(filter(None, (survey.refusal for survey in surveys)), None):
            refused[name] = refusal
        elif len(labels) > most:
            shown = listing(labels if len(labels) <= 7 else [*labels[:4], "so on"])
            refused[name] = (
                f"A variable may have up to {most} states, but column {name!r} holds {shown}. "
                + _ways_out(most, len(labels))
            )
        else:
            states[name] = negative_first(labels)
    if refused:
        first, *others = refused
        more = f" Also unusable as they are: {listing(map(repr, others))}." if others else ""
        raise InputError(refused[first] + more)
    if len(empty) == len(partitions[0]) > 0:
        raise InputError("There are no rows with values to fit.")
    if empty and chosen:
        raise InputError(f"Column {empty[0]!r} has no values, so it cannot be a variable.")
    reasons = {
        "each row has a value of its own, as with an id": ids,
        "there are no values": empty,
        "the text is always the same or mostly blank, as with remarks": remarks,
    }
    notes = [f"Left out {listing(map(repr, x))}: {why}." for why, x in reasons.items() if x]
    if len(states) < 2:
        found = f"A network needs two or more variables, but the data has {len(states)}."
        raise InputError(" ".join([found, *notes]))
    return states, notes


def _merged(lists: list[list[Any]]) -> list[Any]:
    """Every partition's labels: in the order of one that has them all, or else sorted."""
    every, longest = _distinct(x for labels in lists for x in labels), max(lists, key=len)
    if len(longest) == len(every):
        return longest
    return sorted(every, key=lambda label: (isinstance(label, str), label))


def _encode(piece: _Piece, states: States) -> Coded:
    codes = np.empty((len(states), len(piece.rows)), np.int8)
    for row, (name, labels) in zip(codes, states.items(), strict=True):
        own, local = piece.codes[name], piece.surveys[name].labels
        row[:] = own if local == list(labels) else lookup(local, labels)[own]
    return Coded(codes.T, piece.rows)


def _lacking(piece: Coded, keep_incomplete: bool) -> Any:
    return (piece.codes.max(axis=1) if keep_incomplete else piece.codes.min(axis=1)) < 0


def _census(piece: Coded, keep_incomplete: bool) -> Ints:
    """Rows with no mass, with too few values, and usable; then each variable's missing cells."""
    counted, lacking = piece.rows.mass > 0, _lacking(piece, keep_incomplete)
    census = np.zeros((4, piece.codes.shape[1]), np.int64)
    frequency = piece.rows.frequency
    census[:3, 0] = (~counted).sum(), frequency[counted & lacking].sum(), (counted & ~lacking).sum()
    census[3] = frequency[counted & lacking] @ (piece.codes[counted & lacking] < 0)
    return census


def _usable(piece: Coded, keep_incomplete: bool) -> Coded:
    usable = (piece.rows.mass > 0) & ~_lacking(piece, keep_incomplete)
    return piece if usable.all() else piece.take(usable)


def _occurring(piece: Coded) -> Ints:
    return np.array([np.bincount(c + 1, minlength=MOST_STATES + 1)[1:] for c in piece.codes.T])


def _renumber(piece: Coded, numbers: Ints) -> Coded:
    codes = numbers.astype(np.int8)[np.arange(len(numbers)), piece.codes]
    return replace(piece, codes=np.where(piece.codes < 0, piece.codes, codes))


def _no_complete_row(states: States, gaps: Ints, rows: int) -> InputError:
    names = list(states)
    worst = [f"{names[j]!r} ({gaps[j]:,})" for j in np.argsort(-gaps, kind="stable")[:3] if gaps[j]]
    return InputError(
        f"No row is complete: all {plural(rows, 'row')} lack a value, most often in "
        f"{listing(worst)}. Keep them with --missing impute (missing='impute' in Python), or "
        f"leave columns out with {_CHOOSE}."
    )


def encode(data: Any, states: States) -> Ints:
    """New rows in a fit's states. An array's columns are the fit's variables, in order."""
    table, names = Table.of(data), list(states)
    unnamed = isinstance(data, np.ndarray | list | tuple) and table.names[:1] == ("x0",)
    if unnamed and not all(name in table for name in names):
        if len(table.names) != len(names):
            raise InputError(
                f"An array needs a column for each of the fit's {len(names)} variables, but has "
                f"{len(table.names)}."
            )
        names = list(table.names)
    codes = np.empty((len(table), len(names)), np.int8)
    for j, (name, known) in enumerate(zip(names, states.values(), strict=True)):
        own, labels = _categories(table, name)
        codes[:, j] = lookup(labels, known)[own]
        if (unknown := codes[:, j] == -2).any():
            raise table.refusal(name, unknown, f"the states of the fit, {listing(known)}", _NA)
    return codes
