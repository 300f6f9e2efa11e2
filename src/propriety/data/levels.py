"""What a label is, when two labels match, and the order in which labels stand.

A label is its text: ``1.1`` and ``1.10`` differ, as do ``AA`` and ``Aa``. Only the words for yes
and no are the same in any case.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats, Ints

if TYPE_CHECKING:
    from propriety.data.table import Table

TRUTH_WORDS = {"yes": 1, "no": 0, "true": 1, "false": 0}
# One letter is a truth value only if the whole column is: F is also a sex, and N a direction.
TRUTH_LETTERS = ({"y": 1, "n": 0}, {"t": 1, "f": 0})
MISSING, UNKNOWN = -1, -2
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")

Order: TypeAlias = Literal["given", "declared", "listed", "numeric", "alphabetical"]


def label_text(label: object) -> str:
    """The text that identifies a label. The number 2.0 is ``2``, and ``YES`` is ``yes``."""
    if type(label) is int:
        return str(label)
    if isinstance(label, (float, np.floating)) and label.is_integer():
        return str(int(label))
    text = str(label).strip()
    return text.lower() if text.lower() in TRUTH_WORDS else text


def label_number(label: object) -> Decimal | None:
    """The exact number that a label spells, if it spells one. Yes is 1 and no is 0."""
    text = label_text(label)
    if text in TRUTH_WORDS:
        return Decimal(TRUTH_WORDS[text])
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def truth(label: object) -> int | None:
    """1 for any spelling of 1, yes or true; 0 for 0, no or false; otherwise None."""
    number = label_number(label)
    return int(number) if number is not None and number in (0, 1) else None


def truths(labels: Sequence[Any]) -> list[int | None]:
    """``truth`` for all of a column's labels, which may also be Y and N, or T and F."""
    letters = {label_text(label).lower() for label in labels if truth(label) is None}
    words = next((words for words in TRUTH_LETTERS if letters <= words.keys()), {})
    return [words.get(label_text(label).lower(), truth(label)) for label in labels]


def same_label(one: object, other: object) -> bool:
    """Whether two labels match, with no others to confuse them with."""
    return Levels((one,)).find(other) is not None


@dataclass(frozen=True)
class Levels:
    """Distinct labels in an order. The levels of a table's partitions add up.

    Attributes:
        labels: The labels, as their source spells them.
        order: Who said that they stand so: the user (``"given"``), an ordered categorical
            (``"declared"``), an unordered one (``"listed"``), their values (``"numeric"``, in
            which no precedes yes), or nobody (``"alphabetical"``).
        scale: All of a categorical's levels in order, including those that do not occur.

    Examples:
        >>> Levels.given(["AA", "Aa", "bb"]).match(["Aa", "BB", "aa"])
        array([ 1,  2, -2])
        >>> (Levels.sorted(["10", "9"]) + Levels.sorted([2])).labels
        (2, '9', '10')
    """

    labels: tuple[Any, ...]
    order: Order = "given"
    scale: tuple[Any, ...] = ()

    @classmethod
    def given(cls, labels: Iterable[Any], what: str = "labels") -> Levels:
        """Labels in the user's order, refused unless they are two or more and all different."""
        every = [] if isinstance(labels, str) else list(labels)
        if not 2 <= len(set(map(label_text, every))) == len(every):
            raise InputError(
                f"The {what} must name two or more different outcomes, not {labels!r}."
            )
        return cls(tuple(x.item() if isinstance(x, np.generic) else x for x in every))

    @classmethod
    def sorted(cls, labels: Iterable[Any]) -> Levels:
        """The distinct labels: in numeric order if all are numbers, or else alphabetical."""
        distinct = {label_text(label): label for label in reversed([*labels])}  # The first stays.
        numbers = {text: x for text in distinct if (x := label_number(text)) is not None}
        if len(numbers) < len(distinct):
            return cls(tuple(distinct[text] for text in sorted(distinct)), "alphabetical")
        texts = sorted(distinct, key=lambda text: (numbers[text], text))
        return cls(tuple(distinct[text] for text in texts), "numeric")

    @classmethod
    def of(cls, table: Table, name: str) -> tuple[Ints, Levels]:
        """A column's codes, with ``MISSING`` for a gap, and the levels that occur in it."""
        codes, found = table.categories(name)
        scale = table.order(name, ordered=False)
        if not scale and not any(isinstance(label, str) for label in found):
            return codes, cls(tuple(found), "numeric")
        levels = cls.sorted(found)
        if scale:
            levels = levels.on_scale(scale, "declared" if table.order(name) else "listed")
        return codes if list(levels) == found else levels.recode(codes, found), levels

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __add__(self, other: Levels) -> Levels:
        merged = Levels.sorted([*self, *other])
        for levels in (self, other):
            if levels.scale and (Levels(levels.scale).match(merged) >= 0).all():
                return merged.on_scale(levels.scale, levels.order)
        return merged

    def on_scale(self, scale: tuple[Any, ...], order: Order) -> Levels:
        """These labels in the order of a scale that holds them all."""
        places = np.argsort(Levels(scale).match(self.labels), kind="stable")
        return replace(self, labels=tuple(self.labels[i] for i in places), order=order, scale=scale)

    @property
    def ordered(self) -> bool:
        """Whether the order means something, so that a method may rely on it."""
        return self.order in ("given", "declared", "numeric")

    def match(self, found: Iterable[Any]) -> Ints:
        """The position of each label among these levels, or ``UNKNOWN``.

        Text is matched exactly, then without case, then by value (``1.0`` and yes are 1). The
        looser matches count only where they are unique, and never give two different labels one
        position, except that all spellings of yes and no match levels that are just those.
        """
        found = list(found)
        texts = [label_text(label) for label in found]
        place = {label_text(label): code for code, label in enumerate(self.labels)}
        known = {text: place[text] for text in texts if text in place}
        rest = {text: label for text, label in zip(texts, found, strict=True) if text not in known}
        keys: list[Callable[[Any], Any]] = [lambda x: label_text(x).casefold(), label_number]
        for key in keys if rest else []:
            own, taken = _alone(dict(enumerate(self.labels)), key), set(known.values())
            for value, text in _alone(rest, key).items():
                if value not in own or own[value] in taken:
                    continue
                # As text, 1.1 and 1.10 are versions or ids, and not one number written twice.
                written = isinstance(rest[text], str) and isinstance(self.labels[own[value]], str)
                if key is not label_number or not written or value == int(value):
                    known.setdefault(text, own[value])
        if rest and len(self) <= 2 and None not in (answers := [*map(truth, self.labels)]):
            for text, answer in zip(texts, truths(found), strict=True):
                if answers.count(answer) == 1:
                    known.setdefault(text, answers.index(answer))
        return np.array([known.get(text, UNKNOWN) for text in texts], np.intp)

    def find(self, label: object) -> int | None:
        """The position of one label, or None."""
        code = int(self.match([label])[0])
        return None if code == UNKNOWN else code

    def arrange(self, names: Sequence[Any]) -> list[int] | None:
        """Where each level stands among ``names``, or None unless those are just these levels."""
        places = self.match(names)
        same = np.array_equal(np.sort(places), np.arange(len(self)))
        return np.argsort(places).tolist() if same else None

    def recode(self, codes: Ints, found: Iterable[Any]) -> Ints:
        """Codes of the labels ``found`` as codes of these levels. A gap stays ``MISSING``."""
        return np.append(self.match(found), MISSING)[codes]

    def encode(self, table: Table, name: str) -> Ints:
        """A column as positions among these levels, or else ``MISSING`` or ``UNKNOWN``."""
        return self.recode(*table.categories(name))


def _alone(labels: dict[Any, Any], key: Callable[[Any], Any]) -> dict[Any, Any]:
    """For each value of ``key`` that only one of the labels has, that label's place."""
    places: dict[Any, list[Any]] = {}
    for place, label in labels.items():
        places.setdefault(key(label), []).append(place)
    return {k: own[0] for k, own in places.items() if len(own) == 1 and k is not None}


def events(table: Table, name: str, event: object = None) -> tuple[Floats, str]:
    """A column as 1 for the event and 0 for the other outcome, and those two in words.

    A gap or a stray cell is NaN. Labels other than 0/1, yes/no and true/false need an ``event``.
    """
    needed = "0/1, yes/no or true/false"
    if event is None and table.kind(name) == "number":
        values = table.numbers(name)
        if ((values == 0) | (values == 1) | np.isnan(values)).all():
            return values, needed
    codes, labels = table.categories(name)
    sizes, shown = np.bincount(codes + 1, minlength=len(labels) + 1)[1:], map(repr, labels)
    if event is None:
        meaning = np.array(truths(labels), float)
        stray, numbers = np.isnan(meaning), [label_number(label) for label in labels]
        fractions = [x for x in numbers if x is not None and x != int(x)]
        # One of 0 and 1 beside other whole numbers, as in 1 and 2, is another coding and no slip.
        coding = len(set(meaning[~stray])) < 2 and not fractions and table.kind(name) != "mixed"
        if stray.any() and (stray.all() or coding):
            advice = "Which is the event? Say so with --event VALUE (event= in Python)."
            if len(labels) > 2 and sum(0 < x < 1 for x in fractions) == stray.sum():
                advice = "These look like probabilities. Are the outcome and forecast swapped?"
            raise InputError(
                f"Column {table.resolve(name)!r} must hold {needed}, but holds "
                f"{listing(text[:50] for text in shown)}. {advice}"
            )
        return np.append(meaning, np.nan)[codes], needed
    happened = Levels((event,)).match(labels) == 0
    other = labels[int(np.where(happened, -1, sizes).argmax())] if labels else None
    meaning = np.where(happened, 1.0, np.where(Levels((other,)).match(labels) == 0, 0.0, np.nan))
    if not happened.any() and np.isnan(meaning).any():
        raise InputError(
            f"The event {event!r} is not in column {table.resolve(name)!r}, which holds "
            f"{listing(text[:50] for text in shown)}."
        )
    return np.append(meaning, np.nan)[codes], f"two values, {event!r} and {other!r}"
