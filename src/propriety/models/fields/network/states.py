"""The order of each variable's states, which decides the signs of its edges."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError, listing
from propriety.data.levels import UNKNOWN, Levels, label_number, label_text, truth, truths
from propriety.data.table import Table
from propriety.models.fields.network.layout import States

NodeGroups: TypeAlias = Mapping[str, Sequence[str]]
"""Named sets of variables, such as a questionnaire's subscales."""

_NEGATIONS = ("dis", "in", "un", "non", "non-", "no ", "not ")
_OPPOSITES = (("right", "wrong"), ("correct", "wrong"), ("high", "low"))
# Labels for absence that the alphabet may put last, as in ja and nein, or case and control.
_NOES = {"nein", "nee", "nej", "nei", "ne", "nem", "nu", "non"}
_ABSENT = _NOES | {"never", "none", "control", "-"}


def variable_named(name: object, variables: Iterable[str]) -> str:
    """A variable's own spelling, matched as a table matches the names of its columns."""
    return _headings(variables).resolve(str(name))


def variables_matching(names: Sequence[str], variables: Iterable[str]) -> list[str]:
    """The variables named, where ``*`` stands for any text."""
    return matching(_headings(variables), names)


def node_groups_of(variables: Iterable[str], given: NodeGroups | None) -> dict[str, list[str]]:
    """The variables of each group. By default, items such as A1 and A2 are grouped by stem."""
    names, stems = list(variables), dict[str, list[str]]()
    if given:
        each = {str(key): [own] if isinstance(own, str) else own for key, own in given.items()}
        return {key: variables_matching(own, names) for key, own in each.items()}
    for name in names:
        if numbered := re.fullmatch(r"(.*?[^\W\d_])[\W_]*\d+[rR]?", name):
            stems.setdefault(numbered[1], []).append(name)
    stems = {stem: own for stem, own in stems.items() if len(own) > 1}
    return stems if 1 < len(stems) <= 10 else {}


def matching(table: Table, names: Sequence[str]) -> list[str]:
    """The columns named, where ``*`` stands for any text unless a column has just that name."""
    return [x for name in names for x in table.matching(str(name)) or [table.resolve(name)]]


def _headings(variables: Iterable[str]) -> Table:
    return Table(dict.fromkeys(variables, np.empty(0)), source="The network")


def are_words(labels: Iterable[Any]) -> bool:
    """Whether any label is neither a number nor yes or no."""
    return any(label_number(label) is None for label in labels)


def as_answers(levels: Levels) -> Levels:
    """The states 0 and 1 for a column of 0/1, no/yes or false/true; any other is unchanged."""
    answers = set(truths(levels.labels))
    return levels if None in answers else Levels.sorted(answers)


def unticked(columns: Iterable[Levels]) -> set[str]:
    """The labels that several columns of two states share, each against a label of its own.

    Surveys export a question with tick boxes so: "Apples" or "Not selected", then "Pears" or
    "Not selected".
    """
    pairs = {frozenset(map(label_text, levels)) for levels in columns if len(levels) == 2}
    partners = Counter(text for pair in pairs for text in pair)
    against_own = Counter(
        text for pair in pairs for text in pair if min(partners[other] for other in pair) == 1
    )
    return {text for text, count in against_own.items() if count > 1}


def _is_lower(low: Any, high: Any) -> bool:
    """Whether their words put one label below the other, as disagree is below agree."""
    first, second = label_text(low).casefold(), label_text(high).casefold()
    negated = first in _ABSENT or first in [prefix + second for prefix in _NEGATIONS]
    return negated or (second, first) in _OPPOSITES or truth(low) == 0 or truth(high) == 1


def absent_first(columns: Mapping[str, Levels]) -> dict[str, Levels]:
    """Where nobody has ordered two labels, put a negation first, or else an unticked box."""
    shared, turned = unticked(columns.values()), {}
    for name, levels in columns.items():
        if len(levels) != 2:
            continue
        a, b = levels
        # Questionnaires code 1 = ja and 2 = nein, which is no more an order than yes before no.
        if not levels.ordered or (levels.order == "declared" and str(b).casefold() in _NOES):
            box = label_text(b) in shared and label_text(a) not in shared
            if not _is_lower(a, b) and (_is_lower(b, a) or box):
                turned[name] = replace(levels, labels=(b, a))
    return {**columns, **turned}


def on_scale(labels: Iterable[Any], scale: Sequence[Any]) -> bool:
    """Whether a scale that the user gave has all these labels."""
    return UNKNOWN not in Levels(tuple(scale)).match(labels)


def ordered(columns: Mapping[str, Levels], orders: States | None) -> dict[str, Levels]:
    """The states of the variables that ``orders`` covers, in the order that it gives.

    ``"*"`` covers the variables that are not named and hold no other labels.
    """
    given = dict(orders or {})
    scale = given.pop("*", None)
    given = {variable_named(name, columns): order for name, order in given.items()}
    if scale is not None:
        covered = [name for name, levels in columns.items() if on_scale(levels, scale)]
        if not covered:
            name, levels = next(iter(columns.items()))
            raise InputError(
                f"The states are given as {listing(scale)}, but every column holds some other "
                f"value: {name!r} has {listing(levels)}."
            )
        given = dict.fromkeys(covered, scale) | given
    return {name: _in_order(name, columns[name].labels, order) for name, order in given.items()}


def _in_order(name: str, labels: Sequence[Any], order: Sequence[Any]) -> Levels:
    places = Levels.given(order, "states").match(labels)
    if (places == UNKNOWN).any():
        raise InputError(
            f"The states of {name!r} are given as {listing(order)}, but the column also holds "
            f"{labels[int(places.argmin())]!r}."
        )
    return Levels(tuple(labels[place] for place in np.argsort(places)), "given", tuple(order))
