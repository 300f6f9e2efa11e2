"""From a table to rows of states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.limits import require_memory
from propriety._base.partitions import OnWorkers, Partitions, partition
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.data.codes import code_notes, extremes, spelling_notes
from propriety.data.fingerprint import Fingerprint
from propriety.data.levels import MISSING, Levels, label_number
from propriety.data.rows import Rows, Weighting, distinct_rows
from propriety.data.screening import Account, Screen
from propriety.data.table import Table
from propriety.models.fields.network.covariates import (
    Covariates,
    column_names,
    covariate_levels,
    covariate_values,
    known_codes,
    merged_labels,
    own_levels,
)
from propriety.models.fields.network.layout import States
from propriety.models.fields.network.scales import Scales
from propriety.models.fields.network.states import absent_first, are_words, matching, ordered
from propriety.models.fields.network.variables import (
    CHOOSE,
    MOST_STATES,
    ColumnSurvey,
    candidates,
    choose,
    survey,
)

INCOMPLETE = "with a missing value"


@dataclass(frozen=True)
class Coded:
    """Rows of states, and how much each counts.

    Attributes:
        codes: (rows, variables), with ``MISSING`` for a gap.
        observed: Once the gaps are filled, which cells are data.
        covariates: (rows, columns), if the network is conditioned on any.
        group: Each row's group, if groups are to be compared.
    """

    codes: Ints
    rows: Rows
    observed: Bools | None = None
    covariates: Floats | None = None
    group: Ints | None = None

    @property
    def extras(self) -> tuple[Any, ...]:
        """The arrays that may be None."""
        return self.observed, self.covariates, self.group

    def take(self, picked: Any) -> Coded:
        """The rows that a mask, slice or index array picks."""
        extras = (None if values is None else values[picked] for values in self.extras)
        return Coded(self.codes[picked], self.rows.take(picked), *extras)

    def repeated(self, copies: Ints, job: str) -> Coded:
        """So many copies of each row, which share its frequency."""
        count = int(copies.sum())
        require_memory(8.0 * count * (self.codes.shape[1] + 8), f"{job} with {count:,} rows")
        shared = replace(self, rows=replace(self.rows, frequency=self.rows.frequency / copies))
        return shared.take(np.repeat(np.arange(len(copies)), copies))

    def one_by_one(self, job: str, variables: Iterable[str]) -> Coded:
        """A row for each observation, for a job that deals out rows or clusters at random.

        The rows are sorted, so that a seed deals alike however the table was ordered or split.
        """
        if self.rows.time is not None or len(self.rows.ways) > 1:
            raise InputError(
                f"{job} needs independent rows or clusters, so one --cluster and no --time."
            )
        codes = self.codes[:, np.argsort([*variables])]
        given = self.rows.weight, self.rows.cluster, self.group, self.covariates
        keys = np.column_stack([*(x for x in given if x is not None), distinct_rows(codes)[1]])
        piece = self.take(np.lexsort(keys.T))
        return piece.repeated(piece.rows.frequency.round().astype(np.int64), job)

    def shuffled_units(self, rng: np.random.Generator) -> Floats:
        """Where each row stands, from 0 to 1, in a random order of the clusters or rows."""
        cluster = self.rows.cluster
        unit = np.arange(len(self.rows)) if cluster is None else np.unique_inverse(cluster)[1]
        return np.asarray((rng.permutation(unit.max() + 1)[unit] + 0.5) / (unit.max() + 1))


def gathered(pieces: Partitions[Coded]) -> Coded:
    """All partitions' rows in this process, at a byte a cell."""
    parts = pieces.collect(Coded.take, slice(None))
    codes = np.concatenate([part.codes for part in parts])
    each = zip(*(part.extras for part in parts), strict=True)
    extras = (None if values[0] is None else np.concatenate(values) for values in each)
    return Coded(codes, Rows.concatenate([part.rows for part in parts]), *extras)


@dataclass(frozen=True)
class Data:
    """The usable rows of a table, wherever its partitions are, and each variable's states.

    Attributes:
        scores: Those of the ordinal variables, by position.
        groups: The labels of the groups, if any are to be compared.
        weighted: Whether the user gave weights.
    """

    levels: Mapping[str, Levels]
    pieces: Partitions[Coded]
    account: Account
    scores: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    covariates: Covariates = field(default_factory=dict)
    groups: tuple[Any, ...] = ()
    weighted: bool = False

    @property
    def states(self) -> dict[str, tuple[Any, ...]]:
        """Each variable's labels, in the order of their codes."""
        return {name: levels.labels for name, levels in self.levels.items()}


@dataclass(frozen=True)
class _Columns:
    """One partition's possible variables, in codes of their own labels, and its other columns."""

    table: Table
    codes: dict[str, Ints]
    surveys: dict[str, ColumnSurvey]
    covariates: list[str]
    by: list[str]


@dataclass(frozen=True)
class _Screened:
    """One partition's usable rows, and the number of gaps in each variable of the others."""

    piece: Coded
    account: Account
    gaps: Ints
    covariates: Table
    by: Table


def read(
    data: Any,
    weighting: Weighting,
    *,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    orders: States | None,
    most: int,
    keep_incomplete: bool,
    covariates: Sequence[str] = (),
    by: str | None = None,
    scaled: Callable[[Mapping[str, Levels]], Scales] = Scales,
) -> Data:
    """Choose the variables, each with up to ``most`` states, and encode the usable rows."""
    parts = partition(data)
    if isinstance(parts, OnWorkers):
        weighting.require_names()
    tables = parts.map(_columns, weighting, columns, exclude, most, covariates, by)
    surveys, scales = tables.collect(getattr, "surveys"), list((orders or {}).values())
    found, notes = choose(surveys, most, scales, chosen=columns is not None)
    # Codes follow the sorted labels at first, so that no order of states changes the fingerprint.
    first = {name: Levels.sorted(x) if len(x) > 1 else x for name, x in found.items()}
    screened = tables.map(_screened, first, weighting, keep_incomplete)
    account = screened.sum(getattr, "account")
    incomplete = account.reasons.get(INCOMPLETE, 0)
    if incomplete and not account.n:
        raise _no_complete_row(list(found), screened.sum(getattr, "gaps"), incomplete)
    account.require_rows()
    pieces, given, groups = screened.map(getattr, "piece"), dict[str, tuple[Any, ...]](), ()
    if covariates or by is not None:
        pieces, given, groups, account = _conditioned(screened, account, list(found))

    levels = absent_first(found) | ordered(found, orders)
    if any(len(own) > 2 for own in levels.values()):
        levels, lost = _only_used(levels, first, pieces.sum(_state_counts))
        notes += [f"Left out states that no usable row has: {listing(lost)}."] if lost else []
    ordinal = scaled(levels)
    levels = dict(ordinal.levels)
    if any(levels[name].labels != first[name].labels for name in levels):
        pieces = pieces.map(_recoded, first, levels)
    notes += [*_label_notes(levels), *ordinal.notes]
    if incomplete > account.n:
        notes.append("Most rows are incomplete; --missing impute (missing='impute') keeps them.")
    account = replace(account, remarks=(*account.remarks, *notes))
    return Data(
        levels, pieces, account, ordinal.scores, given, groups, weighting.weight is not None
    )


def _conditioned(
    screened: Partitions[_Screened], account: Account, variables: list[str]
) -> tuple[Partitions[Coded], dict[str, tuple[Any, ...]], Any, Account]:
    """The rows with their covariates and groups, the labels of both, and the new account."""
    each, by = zip(*screened.collect(_given_levels), strict=True)
    given = {name: merged_labels(name, [x[name] for x in each], "A covariate") for name in each[0]}
    groups = [merged_labels(name, [x[name] for x in by], "Comparing groups") for name in by[0]]
    pieces = screened.map(_with_given, given, groups)
    if names := column_names(given):
        ends = zip(names, *pieces.collect(_covariate_ends), strict=True)
        notes = [note for name, *own in ends for note in code_notes(name, own)]
        mark = pieces.sum(_fingerprint, [*variables, *names])
        account = replace(account, remarks=(*account.remarks, *notes), fingerprint=mark)
    return pieces, given, next(iter(groups), ()), account


def _given_levels(part: _Screened) -> tuple[dict[str, Levels | None], dict[str, Levels]]:
    return covariate_levels(part.covariates), {name: own_levels(part.by, name) for name in part.by}


def _with_given(part: _Screened, covariates: Covariates, groups: list[tuple[Any, ...]]) -> Coded:
    group = Levels(groups[0]).encode(part.by, part.by.names[0]) if groups else None
    return replace(
        part.piece, covariates=covariate_values(part.covariates, covariates), group=group
    )


def _covariate_ends(piece: Coded) -> list[set[float]]:
    return [extremes(column) for column in np.asarray(piece.covariates).T]


def _fingerprint(piece: Coded, names: Sequence[str]) -> Fingerprint:
    return Fingerprint.of(piece.rows, np.hstack([piece.codes, np.asarray(piece.covariates)]), names)


def _label_notes(states: Mapping[str, Levels]) -> Iterator[str]:
    """Which labels were coded as 1, and which may be slips or codes for a missing value."""
    pairs = [levels.labels for levels in states.values() if len(levels) == 2]
    if pairs := [pair for pair in dict.fromkeys(pairs) if pair not in ((0, 1), (-1, 1))]:
        codings = listing(f"{high!r} against {low!r}" for low, high in pairs)
        yield f"Coded as 1: {codings}. --labels (states=) sets another order."
    for name, levels in states.items():
        if levels.labels == (0, 1):
            continue
        if are_words(levels):
            yield from spelling_notes(name, levels)
        else:
            yield from code_notes(name, [{float(label_number(x) or 0) for x in levels}])


def _columns(
    piece: Any,
    weighting: Weighting,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    most: int,
    covariates: Sequence[str],
    by: str | None,
) -> _Columns:
    table = Table.of(_narrowed(piece))
    codes, surveys = dict[str, Ints](), {}
    given = list(dict.fromkeys(matching(table, covariates)))
    groups = [] if by is None else [table.resolve(by)]
    if set(groups) & set(given):
        raise InputError(f"{by!r} cannot both hold the groups and be a covariate.")
    for name in candidates(table, columns, exclude, [*weighting.columns(table), *given, *groups]):
        own, levels = _levels_of(table, name)
        codes[name] = own.astype(np.int8, copy=False)
        surveys[name] = survey(table, name, own, levels, most)
    return _Columns(table, codes, surveys, given, groups)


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


def _levels_of(table: Table, name: str) -> tuple[Ints, Levels]:
    """``Levels.of``, without the sort for the usual column, which holds both 0 and 1."""
    if table.kind(name) == "number" and not table.is_categorical(name):
        values = np.ascontiguousarray(table.numbers(name))
        one, gap = values == 1, np.isnan(values)
        ones, zeros = np.count_nonzero(one), np.count_nonzero(values == 0)
        if ones and zeros and ones + zeros + np.count_nonzero(gap) == len(values):
            return one.view(np.int8) - gap.view(np.int8), Levels((0, 1), "numeric")
    return Levels.of(table, name)


def _screened(
    columns: _Columns, states: Mapping[str, Levels], weighting: Weighting, keep_incomplete: bool
) -> _Screened:
    screen = Screen(columns.table, weighting)
    codes = np.empty((len(states), len(columns.table)), np.int8)
    for row, (name, levels) in zip(codes, states.items(), strict=True):
        own, found = columns.codes[name], columns.surveys[name].levels
        row[:] = own if found.labels == levels.labels else levels.recode(own, found)
    screen.present([*columns.covariates, *columns.by])
    if keep_incomplete:
        screen.drop(codes.max(axis=0) == MISSING, "with no observed value")
    else:
        screen.drop(codes.min(axis=0) == MISSING, INCOMPLETE)
    piece = Coded(codes[:, screen.kept].T, screen.rows())
    account = screen.account(piece.codes, list(states))
    gaps = np.array([0 if account.n else screen.count(row == MISSING) for row in codes])
    drawn = piece.rows.frequency > 0  # A bootstrap leaves some rows out.
    given = [columns.table.select(x).take(screen.kept) for x in (columns.covariates, columns.by)]
    if not drawn.all():
        piece, given = piece.take(drawn), [table.take(drawn) for table in given]
    return _Screened(piece, account, gaps, *given)


def _state_counts(piece: Coded) -> Ints:
    return np.array([np.bincount(c + 1, minlength=MOST_STATES + 1)[1:] for c in piece.codes.T])


def _only_used(
    states: Mapping[str, Levels], coded_as: Mapping[str, Levels], counts: Ints
) -> tuple[dict[str, Levels], list[str]]:
    """The states that some usable row has, and a list of the others."""
    kept, lost = {}, []
    for (name, levels), own in zip(states.items(), counts, strict=True):
        used = dict(zip(levels, own[coded_as[name].match(levels)] > 0, strict=True))
        kept[name] = replace(levels, labels=tuple(label for label in levels if used[label]))
        lost += [f"{label} in {name!r}" for label in levels if not used[label]]
    return kept, lost


def _recoded(piece: Coded, old: Mapping[str, Levels], new: Mapping[str, Levels]) -> Coded:
    codes = [new[name].recode(own, old[name]) for name, own in zip(new, piece.codes.T, strict=True)]
    return replace(piece, codes=np.array(codes, np.int8).T)


def _no_complete_row(names: list[str], gaps: Ints, rows: int) -> InputError:
    worst = [f"{names[j]!r} ({gaps[j]:,})" for j in np.argsort(-gaps, kind="stable")[:3] if gaps[j]]
    return InputError(
        f"No row is complete: all {plural(rows, 'row')} lack a value, most often in "
        f"{listing(worst)}. Keep them with --missing impute (missing='impute' in Python), or "
        f"leave columns out with {CHOOSE}."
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
        own = Levels(tuple(known)).recode(*_levels_of(table, name))
        codes[:, j] = known_codes(table, name, known, own)
    return codes
