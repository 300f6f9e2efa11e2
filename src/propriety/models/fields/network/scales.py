"""Which variables are ordinal, and the score of each of their states.

A state's score is the number of steps from the scale's lowest state to it. A step that nobody chose
still counts, so that a weight means the same in every sample.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from propriety._base.errors import InputError, listing
from propriety.data.codes import code_notes
from propriety.data.levels import Levels, label_number, label_text
from propriety.models.fields.network import text
from propriety.models.fields.network.states import are_words
from propriety.models.fields.network.variables import MOST_STATES

_NO_ANSWER = re.compile(
    r"(i )?(do ?n.?t|do not) know|dk|refus\w+|no (answer|response|opinion)|not applicable|n/a"
    r"|missing|prefer not to \w+|can.?t (choose|say)",
    re.IGNORECASE,
)
_OWN_STEPS = "To take its values as equal steps, list them with --labels COL=A,B,C (states=)."


@dataclass(frozen=True)
class Scales:
    """Every variable's states, and the scores of those that are ordinal, by position."""

    levels: Mapping[str, Levels]
    scores: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def ordinal_scales(levels: Mapping[str, Levels], nominal: Collection[str], whole: bool) -> Scales:
    """Score the variables of three or more ordered states, except those that are ``nominal``.

    With ``whole``, a step that nobody chose is a state too.
    """
    found, scores, skipped, unordered = dict(levels), {}, [], []
    for variable, (name, own) in enumerate(levels.items()):
        if len(own) <= 2 or name in nominal:
            continue
        if own.order in ("given", "declared"):
            scale = _stated_scale(name, own)
        elif not are_words(own):
            scale = _numeric_scale(name, own)
        else:
            unordered.append(name)
            continue
        chosen = dict(zip(Levels(scale).match(own).tolist(), own, strict=True))
        first, last = (
            (0, len(scale) - 1) if whole and own.order == "given" else (min(chosen), max(chosen))
        )
        if last - first >= MOST_STATES:
            raise InputError(
                f"A scale may have {MOST_STATES} steps, and that of {name!r} has more."
            )
        steps = {step - first: chosen.get(step, scale[step]) for step in range(first, last + 1)}
        kept = {step: x for step, x in steps.items() if whole or step + first in chosen}
        skipped += [f"{x} in {name!r}" for step, x in steps.items() if step not in kept]
        order = own.order if own.ordered else "numeric"
        found[name] = Levels(tuple(kept.values()), order, tuple(steps.values()))
        scores[variable] = tuple(kept)
    _require_no_shared_words({name: levels[name] for name in unordered})
    worded = {
        name: x.scale for v, (name, x) in enumerate(found.items()) if v in scores and are_words(x)
    }
    notes = [text.scale_order(*pair) for pair in _shared(worded).items()]
    notes += [text.skipped_steps(skipped)] if skipped else []
    notes += [text.taken_as_nominal(unordered)] if unordered else []
    return Scales(found, scores, tuple(notes))


def _shared(scales: Mapping[str, tuple[Any, ...]]) -> dict[tuple[Any, ...], list[str]]:
    """The columns of each scale. One that merely stops short of another counts as on that one."""
    columns: dict[tuple[Any, ...], list[str]] = {}
    for name, own in scales.items():
        longest = max((other for other in scales.values() if other[: len(own)] == own), key=len)
        columns.setdefault(longest, []).append(name)
    return columns


def _stated_scale(name: str, levels: Levels) -> tuple[Any, ...]:
    """The order that the user or the file gives. A file may list "Don't know" as its top step."""
    labels = [str(label) for label in levels] if levels.order == "declared" else []
    if any(map(_NO_ANSWER.fullmatch, labels[:1] + labels[-1:])):
        doubts = list(filter(_NO_ANSWER.fullmatch, labels))
        options = " ".join(f'--na "{label}"' for label in doubts)
        raise InputError(
            f"The scale of {name!r} includes {listing(map(repr, doubts))}. If such an answer is "
            f"missing and no step of the scale, say so with {options} (na= in read_table). "
            + _OWN_STEPS
        )
    return levels.scale or levels.labels


def _numeric_scale(name: str, levels: Levels) -> tuple[Any, ...]:
    """The fewest equal steps that pass through all the values."""
    values = sorted(Fraction(label_number(label) or 0) for label in levels)
    if len(set(values)) < len(values):
        raise InputError(f"Column {name!r} spells one number in two ways: {listing(levels)}.")
    # A code for a missing value would be a far step of the scale, and outweigh the real answers.
    (lowest, second), (last_but_one, last) = values[:2], values[-2:]
    doubts = [*code_notes(name, [set(map(float, values))])]
    top = last in (8, 9) and last - last_but_one > 10 - last
    if not doubts and (top or (lowest < 0 and second >= 1)):
        doubts = [text.possible_code(name, float(last if top else lowest))]
    if doubts:
        raise InputError(f"{doubts[0]} If it is an answer, list the scale with --labels (states=).")
    unit = math.lcm(*(value.denominator for value in values))
    step = Fraction(math.gcd(*(int((value - lowest) * unit) for value in values)), unit)
    if (count := int((last - lowest) / step) + 1) > MOST_STATES:
        raise InputError(
            f"Column {name!r} holds {listing(levels)}, which is no scale of up to {MOST_STATES} "
            f"equal steps. {_OWN_STEPS} To condition on it, use --covariates (covariates=)."
        )
    every = (lowest + step * place for place in range(count))
    spelt = {Fraction(label_number(label) or 0): label for label in levels}
    return tuple(spelt.get(x, int(x) if x.denominator == 1 else float(x)) for x in every)


def _require_no_shared_words(unordered: Mapping[str, Levels]) -> None:
    """Columns that share their words are likely items on a scale that nobody has ordered."""
    words = {name: set(map(label_text, levels)) for name, levels in unordered.items()}
    for one, other in itertools.combinations(words, 2):
        if len(words[one] & words[other]) >= 3:
            raise InputError(
                f"{one!r} and {other!r} share the answers {listing(unordered[one])}, in no stated "
                "order. Give it, lowest first, with --labels A,B,C (states={'*': [...]}). If they "
                "have none, name the columns with --nominal (nominal=)."
            )
