"""How the outcomes that a rule names are matched to those of some data."""

import re
from collections.abc import Sequence
from typing import Any

from propriety._base.errors import InputError, listing
from propriety.data.levels import Levels, label_text, same_label, truth
from propriety.rules.protocol import RuleProtocol


def distinct(names: Sequence[Any], what: str) -> tuple[str, ...]:
    """Names as text, refused if two of them are the same label."""
    if len(set(map(label_text, names))) < len(names):
        raise InputError(f"{what} need names that differ, not {_quoted(names)}.")
    return tuple(map(str, names))


def event_last(names: Sequence[str], event: Any) -> list[int]:
    """The positions of named outcomes in a rule's order: as they are, but with an event second."""
    if len(names) != 2:
        if event is not None:
            raise InputError(f"An event goes with two outcomes, but these are {_quoted(names)}.")
        return list(range(len(names)))
    if event is None and set(map(truth, names)) == {0, 1}:
        event = 1
    place = None if event is None else Levels(tuple(names)).find(event)
    if place is None:
        raise InputError(
            f"Say which of {_quoted(names)} is the event whose probability is forecast, as in "
            f'event = "{names[0]}"' + ("." if event is None else f"; {event!r} is neither.")
        )
    return [1 - place, place]


def positions(
    rule: RuleProtocol, labels: Sequence[Any] | None, event: Any, column: Any
) -> list[int]:
    """Where each of the data's outcomes stands among the rule's. See ``Rule.matched``."""
    own = rule.labels or ()
    if labels is None and len(own) > 2:
        raise InputError(
            f"The rule {rule.name} names its outcomes {_quoted(own)}, so say which column of the "
            f"forecast is which: labels=[...], or --forecast {own[0]}=COL,{own[1]}=COL,..."
        )
    given = list(labels) if labels is not None else [0, 1]
    if labels is None and event is not None:
        given = [f"not {event}", event]
    rule.require_outcomes(len(given))
    if order := Levels(tuple(given)).arrange(own):
        return order
    if len(own) == 2:
        for mine, other in [(1, 1), (0, 1), (1, 0), (0, 0)]:
            # One name settles it if either side calls the second outcome just "not" the first.
            negated = (same_label(x, f"not {own[mine]}") for x in (own[1 - mine], given[1 - other]))
            if same_label(own[mine], given[other]) and any(negated):
                return [0, 1] if mine == other else [1, 0]
        theirs = [truth(label) for label in given]
        if theirs[1] is not None and (theirs[0] is not None or given[0] == f"not {given[1]}"):
            one = _meaning_of_one(rule, column, confirmed=event is not None and theirs[1] == 1)
            if theirs[1] == 1 or theirs[0] == 1 or _words(column) in map(_words, own):
                return [1 - one, one] if theirs[1] == 1 else [one, 1 - one]
    raise InputError(
        f"The rule {rule.name} is for the outcomes {_quoted(own)}, but the data's are "
        f"{_quoted(given)}. Give them the same names in both, so that none is taken for another."
    )


def _meaning_of_one(rule: RuleProtocol, column: Any, *, confirmed: bool) -> int:
    """Which of a rule's two outcomes a 1 in this column stands for."""
    other, event = rule.labels or ()
    heading = _words(column)
    if heading in (_words(other), _words(f"not {event}"), _words(f"no {event}")):
        return 0
    # "no rain today" mentions rain only as part of "no rain".
    longer_first = sorted([_words(other), _words(event)], key=len, reverse=True)
    doubtful = _words(other) in heading and (
        longer_first[0] == _words(other) or _words(other) in heading.replace(longer_first[0], " ")
    )
    if doubtful and not confirmed:
        raise InputError(
            f"The rule {rule.name} takes 1 to mean {event!r}, but the outcomes are in a column "
            f"called {column!r}. If 1 means {other!r}, call the column just that; if it does mean "
            f"{event!r}, say so with --event 1 (event=1)."
        )
    return 1


def _words(text: Any) -> str:
    words = re.findall(r"[^\W_]+", str(text or "").casefold())
    return f" {' '.join(words)} "


def _quoted(names: Sequence[Any]) -> str:
    return listing(repr(str(name)) for name in names)
