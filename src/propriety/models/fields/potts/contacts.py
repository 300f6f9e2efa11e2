"""Known distances between residues, matched to a model's sites."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural, require
from propriety._base.types import Array, Floats, Ints
from propriety.data.table import Table

_DISTANCE = re.compile(r"dist|^d$|angstr", re.IGNORECASE)
# The share of a table's letters that must agree, beyond chance. A consensus may differ at half.
_LEAST_AGREEMENT = 0.2
_RUN = 12  # So many letters do not agree one after another by chance.
_SHUFFLES = 10


@dataclass(frozen=True, eq=False)
class StructureChain:
    """One chain of a structure.

    Attributes:
        name: Its identifier in the file.
        letters: The sequence of the residues that have coordinates.
        numbers: Their numbers in the file.
        atoms: For each residue, the (atoms, 3) coordinates from which distances are measured.
    """

    name: str
    letters: str
    numbers: tuple[int, ...]
    atoms: tuple[Floats, ...]

    def distances(self) -> Floats:
        """(residues, residues): the least distance between their atoms."""
        every, starts = np.vstack(self.atoms), np.cumsum([0, *map(len, self.atoms[:-1])])
        nearest = (np.linalg.norm(own[:, None] - every, axis=2).min(axis=0) for own in self.atoms)
        return np.array([np.minimum.reduceat(row, starts) for row in nearest])


def site_distances(
    data: Any, positions: Sequence[int], reference: str
) -> tuple[Floats, tuple[str, ...]]:
    """(sites, sites) distances, NaN where unknown, with notes on how they were matched."""
    sites = len(positions)
    if isinstance(data, list | tuple) and data and isinstance(data[0], StructureChain):
        return _from_chains(data, positions, reference)
    table = Table.of(data)
    if len(table) == len(table.names) == sites:
        square = np.column_stack([table.numbers(name, strict=False) for name in table])
        if np.allclose(square, square.T, equal_nan=True) and not (square < 0).any():
            return square, table.notes
    return _from_pairs(table, np.asarray(positions), reference)


def _from_pairs(table: Table, positions: Ints, reference: str) -> tuple[Floats, tuple[str, ...]]:
    """A row for each pair. Of several numberings, that whose letters are the model's is used."""
    measure, numberings, letters = _columns(table)
    values, own = table.numbers(measure), np.array(list(reference.replace("T", "U")))
    if (values < 0).any():
        raise table.refusal(measure, values < 0, "distances of 0 or more", "")

    def matched(names: tuple[str, str]) -> tuple[float, int, Ints, tuple[str, str]]:
        numbers = np.stack([table.numbers(name) for name in names])
        at = np.minimum(positions.searchsorted(numbers), len(positions) - 1)
        at = np.where(positions[at] == numbers, at, -1)
        covered = len(np.unique(at[at >= 0]))
        same = at >= 0 if letters is None else (at >= 0) & (own[at] == letters)
        return len(np.unique(at[same])), covered, at, names

    agreeing, covered, at, names = max(map(matched, numberings), key=lambda each: each[0])
    theirs = np.full(len(own), "")
    theirs[at[at >= 0]] = own[at[at >= 0]] if letters is None else letters[at >= 0]
    if np.isnan(values).all():
        raise InputError(f"Column {measure!r} holds no distance.")
    if covered < 2 or (letters is not None and _misnumbered(own, theirs)):
        raise InputError(
            f"The distances are not numbered as the model is: {listing(names)} name "
            f"{plural(covered, 'site')}, and the letters agree at {agreeing:,}. The model's sites "
            f"run from {reference[0]}{positions[0]} to {reference[-1]}{positions[-1]}; they are "
            "the residues of the --focus row, or else the columns."
        )
    both, present = (at >= 0).all(axis=0), np.isin(np.arange(len(positions)), at)
    # A table may list only the close pairs, so a pair of its residues that it omits is far apart.
    square = np.where(np.outer(present, present), np.inf, np.nan)
    i, j = at[:, both]
    square[i, j] = square[j, i] = np.nan
    for cells in ((i, j), (j, i)):  # A pair that is listed twice takes the lesser distance.
        np.fmin.at(square, cells, values[both])
    np.fill_diagonal(square, 0)
    note = (
        f"Distances are from column {measure}, at the positions in {listing(names)}. They cover "
        f"{covered:,} of {plural(len(positions), 'site')}"
        + ("." if agreeing == covered else f", {covered - agreeing:,} with another letter.")
    )
    if omitted := int(np.isinf(square).sum()) // 2:
        note += f" The table omits {plural(omitted, 'pair')} of these, taken to be far apart."
    return square, (*table.notes, note)


def _misnumbered(own: Array, theirs: Array) -> bool:
    """Whether few letters agree, or a stretch of them would agree if it were shifted."""
    given, window = theirs != "", np.ones(_RUN)
    chance = np.mean(own[given, None] == theirs[given])
    if np.mean((own == theirs)[given]) < min(chance + _LEAST_AGREEMENT, 1):
        return True
    poor = np.convolve(own == theirs, window) <= _RUN / 2
    shifted = (np.convolve(np.roll(own, by) == theirs, window) == _RUN for by in range(-50, 51))
    return any((poor & whole).any() for whole in shifted)


def _columns(table: Table) -> tuple[str, list[tuple[str, str]], Array | None]:
    """The column of distances, each two that may hold positions, and the (2, rows) letters."""
    numeric = [name for name in table.names if table.kind(name) in ("number", "mixed")]
    named = [name for name in table.names if _DISTANCE.search(name)]
    measures = named or (numeric[2:] if len(numeric) == 3 else [])
    whole = [x for x in numeric if x not in measures and not (table.numbers(x) % 1 > 0).any()]
    numberings = list(zip(whole[::2], whole[1::2], strict=False))
    texts = (np.char.upper(table[x].astype(str)) for x in table.names if table.kind(x) == "text")
    single = [np.char.replace(x, "T", "U") for x in texts if np.mean(np.char.str_len(x) == 1) > 0.9]
    residues = [x for x in single if len(np.unique(x)) > 1]  # A chain's name is one letter too.
    letters = np.stack(residues) if len(residues) == 2 else None
    if "i" in table and "j" in table:
        numberings = [("i", "j")]
    elif letters is None and len(numberings) > 1:
        pairs = itertools.pairwise([table.numbers(x) for x in names] for names in numberings)
        numberings = numberings[: all(np.array_equal(*two, equal_nan=True) for two in pairs)]
    if len(measures) != 1 or not numberings:
        raise InputError(
            "A table of distances needs two columns of positions and one of distances, and which "
            f"they are is not clear among {listing(table.names)}. Name them i, j and distance."
        )
    return measures[0], numberings, letters


def _from_chains(
    chains: Sequence[StructureChain], positions: Sequence[int], reference: str
) -> tuple[Floats, tuple[str, ...]]:
    """The chain that aligns best. A structure's numbering is seldom the alignment's."""
    align = require("Bio.Align", "alignments", "Matching a structure")
    aligner = align.PairwiseAligner(open_gap_score=-11, extend_gap_score=-1, end_gap_score=0)
    aligner.substitution_matrix = align.substitution_matrices.load("BLOSUM62")
    ours, sites = _spelt(reference, positions)
    chain = max(chains, key=lambda one: aligner.score(ours, _spelt(one.letters, one.numbers)[0]))
    theirs, residues = _spelt(chain.letters, chain.numbers)
    best, rng = aligner.align(ours, theirs)[0], np.random.default_rng(0)
    chance = [aligner.score(ours, "".join(rng.permutation([*theirs]))) for _ in range(_SHUFFLES)]
    if best.score <= np.mean(chance) + 4 * np.std(chance):
        raise InputError(
            f"No chain of the structure ({listing(one.name for one in chains)}) aligns with the "
            "model's sequence clearly better than by chance. Check the file, and give the "
            "structure's own sequence as --focus."
        )
    a, b = best.indices[:, (best.indices >= 0).all(axis=0)]
    real = (sites[a] >= 0) & (residues[b] >= 0)
    a, b = a[real], b[real]
    square = np.full((len(positions),) * 2, np.nan)
    square[np.ix_(sites[a], sites[a])] = chain.distances()[np.ix_(residues[b], residues[b])]
    same = sum(ours[x] == theirs[y] for x, y in zip(a, b, strict=True))
    return square, (
        f"Distances are from chain {chain.name}, which aligns with {len(a):,} of "
        f"{plural(len(positions), 'site')} and has the same letter at {same:,}.",
    )


def _spelt(letters: str, numbers: Sequence[int]) -> tuple[str, Ints]:
    """A sequence with X for each skipped number, and the index of each letter; -1 for those X."""
    skips = np.diff(numbers, prepend=numbers[0]) - 1
    skips[(skips < 0) | (skips > 50)] = 0  # A long jump is a new numbering, not a missing loop.
    places = np.arange(len(letters)) + np.cumsum(skips)
    index = np.full(places[-1] + 1, -1)
    index[places] = range(len(letters))
    known = re.sub("[^ACDEFGHIKLMNPQRSTVWY]", "X", letters.replace("U", "T")) + "X"
    return "".join(known[k] for k in index), index
