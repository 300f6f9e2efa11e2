"""Which of a forecast's columns stands for which outcome, and in what order the outcomes stand."""

from collections.abc import Iterable, Sequence
from typing import Any

from propriety._base.errors import InputError, listing
from propriety.data.alignment import tails_of
from propriety.data.levels import Levels, Order, label_number


def labels_among(names: Sequence[Any], seen: Levels) -> Sequence[Any] | None:
    """The outcomes that a forecast's columns are named after, if the data bear those names."""
    known = seen.scale or seen.labels
    if (Levels(tuple(names)).match(known) >= 0).any():
        return names
    tails, codes = tails_of(names), Levels(tuple(range(len(names))))
    borne = Levels(tuple(tails)).match(known) >= 0
    if not borne.any():
        return None
    if codes.arrange(tails):
        return [int(label_number(tail) or 0) for tail in tails]
    # Columns p1, p2 and p3 may well be those of the outcomes 0, 1 and 2.
    numbered = all(map(str.isdigit, tails))
    return None if numbered and (not borne.all() or (codes.match(known) >= 0).all()) else tails


def in_order(labels: Sequence[Any], seen: Levels, otherwise: Order) -> Levels:
    """Outcomes in the order that their column declares, or that of their values, or as they are."""
    if seen.order == "declared" and (Levels(seen.scale).match(labels) >= 0).all():
        return Levels(tuple(labels)).on_scale(seen.scale, "declared")
    levels = Levels.sorted(labels)
    return levels if levels.ordered else Levels(tuple(labels), otherwise)


def implied(names: Sequence[str], outcomes: Iterable[Any]) -> tuple[Sequence[str] | None, Any]:
    """The ``labels`` or ``event`` that a binary rule implies, if outcomes are in its words."""
    words = Levels(tuple(name for name in names if label_number(name) is None))
    if len(names) != 2 or not (words.match(outcomes) >= 0).any():
        return None, None
    # A rule that names only its event leaves the data to name the other outcome.
    return (None, names[1]) if names[0] == f"not {names[1]}" else (names, None)


def no_order(rule: str, labels: Sequence[Any]) -> InputError:
    """The error for a rule that treats outcomes differently, when nobody has ordered them."""
    way = "Say which is the event with --event VALUE (event= in Python)."
    if len(labels) > 2:
        way = "Give their order with --labels A,B,C (labels= in Python), or as an ordered category."
    return InputError(
        f"{rule} treats outcomes differently, and nothing says in what order "
        f"{listing(map(repr, labels))} stand. {way}"
    )
