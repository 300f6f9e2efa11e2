"""Rules from a table of what each action costs under each outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.threads import chunks
from propriety._base.types import Bools, Floats, Ints
from propriety.rules import inputs, matching, naming
from propriety.rules.base import BinaryRule, Rule, weighted_sum
from propriety.rules.spelling import as_rule

_LARGEST = 1e150


@dataclass(frozen=True, repr=False, eq=False)
class Decision(Rule):
    """The regret of the action that is best under the forecast; a tie goes to the first listed.

    Attributes:
        regret: By action and outcome, the loss beyond that of the outcome's best action.
        actions: The actions' names.
    """

    regret: Floats
    actions: tuple[str, ...]
    name = "decision"
    strictly_proper = False
    differentiable = False

    @property
    def outcomes(self) -> int:  # type: ignore[override]
        return int(self.regret.shape[1])

    def _choice(self, p: Floats) -> Ints:
        flat = p.reshape(-1, p.shape[-1])
        chosen = np.empty(len(flat), np.intp)
        for part in chunks(len(flat), max(1, 2**18 // len(self.regret))):
            expected = flat[part] @ self.regret.T
            # Rounding in the product must not decide a tie.
            best = expected <= expected.min(axis=1, keepdims=True) * (1 + 1e-14)
            chosen[part] = best.argmax(axis=1)
        return chosen.reshape(p.shape[:-1])

    def _losses(self, p: Floats) -> Floats:
        return self.regret.take(self._choice(p), axis=0)

    def _tables(self, title: str, order: list[int]) -> Iterator[tuple[str, Any, list[int]]]:
        yield title, self, order


@dataclass(frozen=True, repr=False, eq=False)
class BinaryDecision(Decision, BinaryRule):  # type: ignore[misc]
    """A decision about one event, reduced to thresholds q and stakes W.

    Attributes:
        ladder: The positions of the actions that are ever best, as the forecast rises.
        thresholds: The forecast above which each of them gives way to the next.
        stakes: At each threshold, the cost of a false alarm plus that of a miss.
    """

    ladder: Ints
    thresholds: Floats
    stakes: Floats

    def _choice(self, p: Floats) -> Ints:
        return self.ladder[np.searchsorted(self.thresholds, p[..., 1])]

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        passed = np.searchsorted(self.thresholds, p)
        return np.asarray(self.regret[self.ladder].take(2 * passed + event))

    def _atoms(self) -> tuple[Floats, Floats]:
        return self.thresholds, self.stakes

    def _density(self, q: Floats) -> Floats:
        return np.zeros_like(q)


def _reduce(loss: Floats) -> tuple[Ints, Floats, Floats]:
    """The lower envelope of the actions' expected losses, with its kinks.

    The arithmetic is exact on the decimals as written, so that costs of 0.3 and 0.7 give the very
    threshold that a forecast written 0.3 equals.

    If the next action costs a more when the event fails and m less when it happens, it takes over
    at the threshold q = a/(a + m), with stakes W = a + m.
    """
    order = np.lexsort((loss[:, 1], loss[:, 0]))
    best_so_far = np.minimum.accumulate(np.append(np.inf, loss[order[:-1], 1]))
    undominated = order[loss[order, 1] < best_so_far].tolist()
    exact = {i: [Fraction(repr(x)) for x in loss[i].tolist()] for i in undominated}

    def step(lower: int, upper: int) -> tuple[float, float]:
        alarm, miss = exact[upper][0] - exact[lower][0], exact[lower][1] - exact[upper][1]
        return min(float(alarm / (alarm + miss)), 1 - 2.0**-53), float(alarm + miss)

    ladder: list[int] = []
    for action in undominated:
        while len(ladder) > 1 and step(ladder[-1], action)[0] <= step(*ladder[-2:])[0]:
            ladder.pop()
        ladder.append(action)
    thresholds, stakes = np.array([step(*pair) for pair in pairwise(ladder)]).reshape(-1, 2).T
    return np.array(ladder), thresholds.copy(), stakes.copy()


def unpack(
    table: Any, row_noun: str, column_noun: str
) -> tuple[Any, Sequence[Any] | None, Sequence[Any] | None]:
    """A table's cells, with the names that it gives its rows and columns.

    A data frame's rows are named by a first column of text, or else by its index.
    """
    if not isinstance(table, Mapping):
        names = inputs.column_names(table)
        if names and len(names) > 1:
            cells = np.asarray(table, object)
            if len(cells) and isinstance(cells[0, 0], str) and not isinstance(cells[0, 1], str):
                return cells[:, 1:], cells[:, 0].tolist(), names[1:]
        return table, list(table.index) if hasattr(table, "iloc") else None, names
    rows = list(table.values())
    if not any(isinstance(row, Mapping) for row in rows):
        return rows, list(table), None
    columns = list(next(row for row in rows if isinstance(row, Mapping)))
    for name, row in table.items():
        if not isinstance(row, Mapping) or set(row) != set(columns):
            found = listing(map(repr, row)) if isinstance(row, Mapping) else ""
            raise InputError(
                f"Every {row_noun} needs a value for each of the {column_noun}s "
                f"{listing(map(repr, columns))}, but {name!r} has {found or 'none by name'}."
            )
    return [[row[column] for column in columns] for row in rows], list(table), columns


def from_decision(
    utility: Any = None,
    *,
    loss: Any = None,
    labels: Sequence[Any] | None = None,
    event: Any = None,
) -> Rule:
    """The regret of someone who takes the action that is best under the forecast.

    Regret is the loss beyond that of the best action for what happened, in the table's own units.
    The rule is proper but not strictly. With two outcomes it is Σ W·threshold(q), and
    ``measure().atoms`` gives each q with its stakes W.

    Args:
        utility: A row an action and a column an outcome 0..K-1, so that an event is the second
            column. Or by name: ``{action: {outcome: value}}``, or a data frame.
        loss: The same, where smaller is better. Give one of the two.
        labels: Names for the columns. Named outcomes are matched to data by name.
        event: Of two named outcomes, the one whose probability is forecast.

    Examples:
        >>> import propriety as pr
        >>> table = {"take it": {"rain": -1, "dry": -2}, "leave it": {"rain": -4, "dry": 0}}
        >>> pr.rules.from_decision(utility=table, event="rain").measure().atoms
        {0.4: 5.0}
    """
    if (utility is None) == (loss is None):
        raise InputError("Give either a utility table or a loss table.")
    cells, actions, names = unpack(loss if utility is None else utility, "action", "outcome")
    values = inputs.numbers(cells, "A decision table") * (1 if utility is None else -1) + 0.0
    if values.ndim != 2 or values.shape[0] < 1 or values.shape[1] < 2:
        raise InputError(
            "A decision table needs a row for each action and a column for each of two or more "
            f"outcomes, but its shape is {values.shape}."
        )
    if (bad := ~(np.abs(values) <= _LARGEST)).any():
        raise InputError(
            f"A decision table must hold finite numbers of size at most {_LARGEST:g}, not "
            f"{inputs.first(bad, np.abs(values))}."
        )
    if labels is not None and (names is not None or len(labels) != values.shape[1]):
        raise InputError("labels= needs a name for each column of a table that has none.")
    names = labels if names is None else names
    if names is not None:
        names = matching.distinct(names, "The outcomes")
        if event is not None and event in (actions or ()) and str(event) not in names:
            raise InputError(
                f"A decision table has a row for each action, but the event {event!r} heads a row. "
                "Swap the rows and columns."
            )
        order = matching.event_last(names, event)
        names, values = [names[i] for i in order], values[:, order]
    elif event is not None:
        raise InputError("event= needs named outcomes. Without names the event is column 1.")
    if actions is None:
        actions = [f"action {i}" for i in range(len(values))]
    rule = Decision(values - values.min(axis=0), tuple(map(str, actions)))
    if rule.outcomes == 2:
        rule = BinaryDecision(rule.regret, rule.actions, *_reduce(values))
    return rule if names is None else naming.named(rule, rule.name, names)


def from_problems(problems: Sequence[Rule | str], probabilities: Sequence[float]) -> Rule:
    """The expected loss of someone who will face one of several decision problems.

    Args:
        problems: A rule for each problem, as from ``from_decision`` or ``stakes * threshold(q)``.
        probabilities: The chance of facing each, which must not depend on the outcome.

    Examples:
        >>> import propriety as pr
        >>> problems = [pr.rules.threshold(0.5), 15 * pr.rules.threshold(0.75)]
        >>> pr.rules.from_problems(problems, [0.5, 0.5]).measure().atoms
        {0.5: 0.5, 0.75: 7.5}
    """
    chances = inputs.shares(probabilities, "The problems' probabilities")
    if len(problems) != len(chances) or not all(isinstance(x, Rule | str) for x in problems):
        raise InputError(
            f"problems must hold a rule for each of the {len(chances)} probabilities. Make a table "
            "into a rule with pr.rules.from_decision."
        )
    faced = np.flatnonzero(chances).tolist()
    return weighted_sum([as_rule(problems[i]) for i in faced], chances[faced].tolist())
