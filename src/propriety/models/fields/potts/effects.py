"""The effects of mutations: changes in log-probability from a reference sequence."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, plural
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.data.table import Table
from propriety.models.fields.potts import scans
from propriety.models.fields.potts.alignment import GAP, synonyms
from propriety.models.fields.potts.layout import PottsLayout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MUTATION = re.compile(r"(\S)([0-9]{1,10})(\S)")
_SHOWN = 10


class _UnmodelledError(InputError):
    """A well-formed mutant at a position, or of a letter, that the model lacks."""


@result
class MutationEffects(Result):
    """log P(mutant) - log P(reference). A negative effect means that the mutant is less likely.

    Attributes:
        mutants: Each as it is written, such as ``G126A``.
        effects: Their effects; NaN where a position or a letter is not in the model.
        listed: Whether the user chose them; if not, they are all the single substitutions.
        singles: (sites, states) The effect of each state at each site.
        layout: The states and the sites' numbers.
        reference: The sequence that they start from.
        columns: The scan's other columns, a cell for each mutant.
        measured: Those of them that hold numbers.
    """

    mutants: tuple[str, ...]
    effects: Floats
    listed: bool
    singles: Floats
    layout: PottsLayout
    reference: str
    columns: Mapping[str, list[Any]] = field(default_factory=dict)
    measured: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def correlations(self) -> list[dict[str, Any]]:
        """Spearman's correlation of the effects with each of the scan's columns of numbers."""
        return scans.rank_correlations(self.effects, self.measured)

    def records(self) -> Sequence[Record]:
        columns = {"mutant": self.mutants, "effect": self.effects.tolist(), **self.columns}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        compared = {"correlations": self.correlations} if self.measured else {}
        return {"reference": self.reference, **compared, "effects": list(self.records())}

    def summary(self) -> Sequence[str | Grid]:
        rows = list(self.records())
        heading = (
            f"Effects of {plural(len(rows), 'mutant' if self.listed else 'single substitution')}, "
            "as changes in log-probability: below 0 is less likely than the reference."
        )
        if self.measured:
            title = f"The first {_SHOWN} (--output or to_frame() has them all)"
            listed = Grid(rows) if len(rows) <= 2 * _SHOWN else Grid(rows[:_SHOWN], title)
            return [heading, Grid(self.correlations, "Rank correlation with the scan"), listed]
        if self.listed or len(rows) <= 2 * _SHOWN:
            return [heading, Grid(rows)]
        rows.sort(key=lambda row: row["effect"])
        return [
            heading,
            Grid(rows[::-1][:_SHOWN], "Most favoured"),
            Grid(rows[:_SHOWN], "Least favoured (--output or to_frame() has them all)"),
        ]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the effect of every single substitution."""
        from propriety.models.fields.potts.plots import effect_map

        return effect_map(self, ax)

    def pictures(self) -> Sequence[Picture]:
        caption = "The effect of each single substitution. Dots mark the reference sequence."
        pictures = [Picture(caption, self.plot, (7.0, 1.4 + 0.13 * self.layout.q))]
        if self.measured:
            from propriety.models.fields.potts.plots import against_scan

            caption = "Predicted effects against the scan's first column of numbers."
            pictures.append(Picture(caption, lambda ax: against_scan(self, ax)))
        return pictures


def mutation_effects(
    layout: PottsLayout,
    theta: Floats,
    reference: str,
    mutants: str | Sequence[str] | None,
    scan: Any = None,
) -> MutationEffects:
    """Effects of the listed mutants, or of every single substitution but those to a gap."""
    (fields, couplings), states, q = layout.split(theta), layout.alphabet, layout.q
    start = np.array([states.find(letter) for letter in reference])
    x = np.eye(q + 1, q)[start]  # A letter that is no state has index -1, and so a row of zeros.
    logits = fields.astype(float)
    for i in range(layout.sites - 1):
        blocks = couplings[layout.after(i)]
        logits[i] += np.einsum("jab,jb->a", blocks, x[i + 1 :])
        logits[i + 1 :] += x[i] @ blocks
    singles = logits - (logits * x).sum(axis=1)[:, None]
    singles[start < 0] = np.nan

    def effect(changes: dict[int, int] | None) -> float:
        if changes is None:
            return np.nan
        total = sum(singles[i, a] for i, a in changes.items())
        for i, j in itertools.combinations(sorted(changes), 2):
            block = couplings[layout.after(i).start + j - i - 1].astype(float)
            change = block[changes[i]] - block[start[i]]
            total += change[changes[j]] - change[start[j]]
        return float(total)

    every: Sequence[dict[int, int] | None]
    notes: tuple[str, ...] = ()
    columns, measured = dict[str, list[Any]](), dict[str, Floats]()
    if scan is not None:
        given = [mutants] if isinstance(mutants, str) else [*(() if mutants is None else mutants)]
        own, others = scans.mutants_in(table := Table.of(scan))
        mutants, notes, blank = [*given, *own], table.notes, [None] * len(given)
        columns = {name: [*blank, *cells] for name, cells in scans.own_columns(others).items()}
        for name, values in scans.measurements(others).items():
            measured[name] = np.append(np.array(blank, float), values)
    if mutants is None:
        cells = itertools.product(np.flatnonzero(start >= 0).tolist(), range(q))
        swaps = [(i, a) for i, a in cells if a != start[i] and states[a] != GAP]
        every = [{i: a} for i, a in swaps]
        names = [f"{reference[i]}{layout.positions[i]}{states[a]}" for i, a in swaps]
    else:
        names = [mutants] if isinstance(mutants, str) else [str(mutant) for mutant in mutants]
        every, unmodelled = _listed(names, layout, reference)
        notes += unmodelled
    return MutationEffects(
        mutants=tuple(names),
        effects=np.array([effect(changes) for changes in every]),
        listed=mutants is not None,
        singles=singles,
        layout=layout,
        reference=reference,
        columns=columns,
        measured=measured,
        notes=notes,
    )


def _listed(
    mutants: Sequence[str], layout: PottsLayout, reference: str
) -> tuple[list[dict[int, int] | None], tuple[str, ...]]:
    """Each mutant's changes, or None if the model lacks one; and a note of those it lacks.

    A mutational scan covers stop codons, and residues that the alignment treats as inserts.
    """
    site = {position: i for i, position in enumerate(layout.positions)}
    every: list[dict[int, int] | None] = []
    reasons = []
    for mutant in mutants:
        try:
            every.append(_changes(mutant, site, layout.alphabet, reference))
        except _UnmodelledError as error:
            every.append(None)
            reasons.append(str(error))
    if not reasons:
        return every, ()
    if not any(every):
        raise InputError(reasons[0])
    return every, (f"No effect is given for {plural(len(reasons), 'mutant')}. {reasons[0]}",)


def _changes(mutant: str, site: dict[int, int], states: str, reference: str) -> dict[int, int]:
    """The new state at each site that a mutant names."""
    changes: dict[int, int] = {}
    if mutant.strip().lower() in ("wt", "wild"):
        return changes
    same = str.maketrans(*synonyms(states)) | ({} if "." in states else {ord("."): ord(GAP)})
    for word in re.split("[,:]", mutant.upper() if states.isupper() else mutant):
        if not (found := _MUTATION.fullmatch(word := word.strip())):
            raise InputError(f"Write a mutant as G126A, or G126A,M1L for two, not {mutant!r:.60}.")
        old, position, new = found[1].translate(same), int(found[2]), found[3].translate(same)
        if position not in site:
            raise _UnmodelledError(
                f"{word}: position {position} is not in the model, whose {len(site):,} sites lie "
                f"from {min(site)} to {max(site)}. Inserts in the focus row are not sites."
            )
        if old != reference[i := site[position]]:
            raise InputError(
                f"{word}: the reference has {reference[i]} at position {position}, not {old}. "
                "Positions are those of the focus row; without one, the reference is the consensus."
            )
        if foreign := [letter for letter in (old, new) if letter not in states]:
            raise _UnmodelledError(
                f"{word}: {foreign[0]} is not one of the model's states, {states}."
            )
        if i in changes:
            raise InputError(f"{mutant:.60} changes position {position} twice.")
        changes[i] = states.index(new)
    return changes
