"""``rank``: a leaderboard for forecasters who answered different cases."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from propriety._base.errors import InputError, require_choice
from propriety._base.partitions import InMemory, Partitions
from propriety._base.types import Floats
from propriety.data.levels import label_number
from propriety.forecasts.comparison import diagnosis
from propriety.forecasts.comparison.text import signs_note
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    check_independent,
    check_inference,
    reads_forecasts,
)
from propriety.forecasts.inputs.parts import filled
from propriety.forecasts.inputs.request import Request, words_of
from propriety.forecasts.inputs.text import dropped_note
from propriety.forecasts.leaderboard import text
from propriety.forecasts.leaderboard.entries import Settings, standings
from propriety.forecasts.leaderboard.losses import Spool
from propriety.forecasts.leaderboard.result import Leaderboard
from propriety.forecasts.leaderboard.scoring import BatchLosses
from propriety.forecasts.leaderboard.undeclared import allowing_for, signs_in
from propriety.forecasts.leaderboard.updates import Updates, lined_up
from propriety.rules.base import Rule
from propriety.rules.categorical import brier
from propriety.rules.inputs import require_whole
from propriety.rules.spelling import as_rule

_MOST_RUNS = 700  # The map has a column for each case, up to about its width in pixels.


@reads_forecasts
def rank(
    outcome: Any = None,
    forecast: Any = None,
    rule: Rule | str = brier,
    *,
    data: Any = None,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    lags: int | None = None,
    cluster: Any = None,
    independent: bool = False,
    mask: Any = None,
    multilabel: bool | None = None,
    updates: Updates | None = None,
    made: Any = None,
    closed: Any = None,
    min_cases: int = 1,
    level: float = 0.95,
    seed: int | None = 0,
    **reading: Unpack[ReadingOptions],
) -> Leaderboard:
    """Rank forecasters who answered different cases, and say who could be best.

    A missing forecast is a skipped case, and drops nothing. Each score is adjusted for the
    difficulty of its cases by fitting loss = forecaster + case to the answers that exist. The
    arguments not described here are those of ``evaluate`` and ``compare``.

    Args:
        outcome: What happened.
        forecast: Two or more forecasters, with NaN where they skipped a case.
        rule: The rule that scores them.
        by: Columns that split the cases into groups, each of which is ranked too.
        independent: Take the cases as independent, even if they are a hub's or look dependent.
        updates: How one forecaster's several forecasts of a case count, in a long table:
            ``"last"``; ``"mean"``, the mean of their scores; or ``"time"``, the mean of their
            scores weighted by the time that each stood.
        made: The column that says when each forecast was made.
        closed: The column that says when each case closed. Later forecasts are dropped.
        min_cases: Leave out the forecasters who answered fewer cases.
        level: The coverage of the intervals, and of the set of those who could be best.
        seed: Fixes the draws behind that set.

    Examples:
        >>> nan = float("nan")
        >>> board = rank([1, 0, 1], {"a": [0.9, 0.2, 0.5], "b": [0.8, 0.3, nan]})
        >>> round(board["b"].mean, 3), round(board["b"].adjusted, 3), round(board["a"].adjusted, 3)
        (0.065, 0.14, 0.1)
    """
    rule, notes = as_rule(rule), list[str]()
    declared = time is not None or lags is not None or cluster is not None
    check_inference(level, seed, lags)
    require_whole(min_cases, "--min-cases (min_cases=)", 1)
    check_independent(independent, time=time, lags=lags, cluster=cluster)
    _check_updates(updates, made, closed, reading.get("forecaster") is not None)
    request = Request(
        outcome, forecast, weight, by=by, time=time, cluster=cluster, words=words_of([rule]),
        made=made, closed=closed, gaps=True, multilabel=multilabel, independent=independent,
        **reading,
    )  # fmt: skip
    request, data = request.flattened(data, mask)
    if lags is None:
        request, data = request.by_rounds(data)
    parts, read = filled(request, data, functools.partial(BatchLosses, rule))
    seen = functools.reduce(operator.add, parts.collect(operator.attrgetter("seen")))
    names, account, declared = seen.names, seen.account, declared or seen.dependent
    losses: Partitions[Any] = parts.map(operator.attrgetter("losses"))
    cases = (
        parts.pieces[0].whole if isinstance(parts, InMemory) and len(parts.pieces) == 1 else None
    )
    if seen.long and account.n:
        spools: list[list[Any]] = losses.collect(list)
        rows = [one for spool in spools for one in spool]
        whole, names, more, heads = lined_up(rows, names, updates, request.invalid)
        cases = cases and cases.take(heads)
        losses, account = InMemory([Spool(whole)]), replace(account, n=0) + more
    if not account.n:
        raise InputError(" ".join(["There are no cases to rank.", *dropped_note(account.reasons)]))
    settings = Settings(declared, lags, level, seed, min_cases)
    found = standings(losses, names, settings)
    if cases and not (declared or independent):
        ((whole,),) = losses.collect(list)
        unordered = seen.long or request.frequency is not None
        suspects = diagnosis.suspects(cases, cases.carried["unused"], (), repeated=unordered)
        if signs := signs_in(whole, names, found[()], suspects):
            losses = InMemory([Spool(allowing_for(whole, signs))])
            found = standings(losses, names, replace(settings, dependent=True))
            notes += signs_note(signs)
    overall = found.pop(())
    if len(overall.forecasters) < 2:
        raise InputError(text.too_few(overall, min_cases))
    notes += [*read, *account.remarks, *dropped_note(account.reasons)]
    notes += [*text.unusable(seen.unusable), *rule.notes]
    notes += text.notes(overall, names, rule.name, min_cases)
    answered, runs = _answered(losses)
    place = {name: row for row, name in enumerate(names)}
    return Leaderboard(
        rule=rule.name,
        overall=overall,
        by=seen.by,
        groups=tuple(sorted(found.items(), key=lambda group: [*map(_in_order, group[0])])),
        level=level,
        dropped_by_reason=dict(account.reasons),
        choices=seen.choices,
        answered=answered[[place[entry.name] for entry in overall]],
        runs=runs,
        notes=tuple(dict.fromkeys(notes)),
    )


def _check_updates(updates: Any, made: Any, closed: Any, long: Any) -> None:
    if updates is not None:
        require_choice("updates", updates, ("last", "mean", "time"))
    if not long and any(given is not None for given in (updates, made, closed)):
        raise InputError(
            "--updates, --made and --closed (updates=, made=, closed=) are for a long table: give "
            "--forecaster COL and --case A,B too."
        )
    if made is None and (updates in ("last", "time") or closed is not None):
        raise InputError("Name the column that says when each forecast was made: --made (made=).")
    if updates == "time" and closed is None:
        raise InputError(
            "A last forecast stands until its case closes, so --updates time needs the column that "
            "says when that was: --closed COL (closed=)."
        )


def _in_order(label: str) -> tuple[bool, Any]:
    number = label_number(label)
    return number is None, label if number is None else number


def _answered(losses: Partitions[Spool]) -> tuple[Floats, Floats]:
    """The share that each forecaster answered of each run of cases, and where the runs begin."""
    counts = np.hstack([x for each in losses.collect(_runs) for x in each])
    before = np.append(0, counts[-1].cumsum())
    starts = np.unique(before[:-1] * _MOST_RUNS // before[-1], return_index=True)[1]
    counts = np.add.reduceat(counts, starts, axis=1)
    return counts[:-1] / counts[-1], np.append(before[starts], before[-1])


def _runs(spool: Spool) -> list[Floats]:
    return [one.answered_in_runs(max(_MOST_RUNS // len(spool), 10)) for one in spool]
