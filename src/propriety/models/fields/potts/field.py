"""A Potts distribution with known parameters, and what can be asked of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.types import Array, Floats, Ints
from propriety.models.fields.gibbs import draw
from propriety.models.fields.pairwise import PairwiseField
from propriety.models.fields.potts.alignment import (
    GAP,
    Alignment,
    align,
    checked_alphabet,
    numbered,
    sequences_in,
)
from propriety.models.fields.potts.effects import MutationEffects, mutation_effects
from propriety.models.fields.potts.layout import PottsLayout, separation
from propriety.rules.base import Rule
from propriety.rules.inputs import numbers, require_whole
from propriety.rules.spelling import as_rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def checked_cutoff(cutoff: float) -> float:
    """The distance that defines a contact, if it can."""
    if not 0 < cutoff < np.inf:
        raise InputError(f"The cutoff must be a distance above 0, such as 8, not {cutoff}.")
    return float(cutoff)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PottsField:
    """P(x) ∝ exp(Σ h_i(x_i) + Σ J_ij(x_i, x_j)). A ``PottsFit`` is one of these.

    Sequences given to its methods have a letter for each site, as strings or an ``Alignment``. A
    letter that is not a state adds nothing to any sum.

    Attributes:
        layout: The states and the sites' numbers.
        estimate: The fields and then the couplings, flattened.
        reference: The sequence that mutations start from: the focus row, or else the consensus.
        distances: (sites, sites) Those given to ``with_distances``; NaN where unknown.
        cutoff: The distance below which a pair is in contact.
    """

    layout: PottsLayout
    estimate: Floats
    reference: str
    distances: Floats | None = None
    cutoff: float = 8.0

    @staticmethod
    def of(fields: ArrayLike, couplings: ArrayLike, alphabet: str) -> PottsField:
        """The field with these parameters, shaped as ``fields`` and ``couplings`` are.

        Examples:
            >>> import propriety as pr
            >>> field = pr.models.PottsField.of([[1, 0], [0, 0]], [[[2, 0], [0, 2]]], "AB")
            >>> field.log_weight(["AA", "AB", "BB"])
            array([3., 1., 2.])
        """
        h, j = numbers(fields, "fields"), numbers(couplings, "couplings")
        layout = PottsLayout(checked_alphabet(alphabet), tuple(range(1, len(np.atleast_1d(h)) + 1)))
        shapes = (layout.sites, layout.q), (layout.pairs, layout.q, layout.q)
        if (h.shape, j.shape) != shapes:
            raise InputError(
                f"Fields and couplings must have shapes {shapes[0]} and {shapes[1]}, not {h.shape} "
                f"and {j.shape}."
            )
        if not np.isfinite(estimate := np.append(h, j).astype(float)).all():
            raise InputError("Fields and couplings must be finite.")
        likeliest = "".join(layout.alphabet[a] for a in h.argmax(axis=1))
        return PottsField(layout=layout, estimate=estimate, reference=likeliest)

    def __repr__(self) -> str:
        return f"<PottsField of {self.layout.sites:,} sites over {self.alphabet}>"

    @property
    def alphabet(self) -> str:
        """The states, in the order of the parameters' axes."""
        return self.layout.alphabet

    @property
    def positions(self) -> tuple[int, ...]:
        """The number of each site."""
        return self.layout.positions

    @property
    def fields(self) -> Floats:
        """h, as (sites, states)."""
        return self.layout.split(self.estimate)[0]

    @property
    def couplings(self) -> Floats:
        """J, as (pairs, states, states), for i < j in the order of ``np.triu_indices``."""
        return self.layout.split(self.estimate)[1]

    def pair_scores(self) -> Floats:
        """(sites, sites): each block's Frobenius norm, less the average product correction."""
        sites, blocks = self.layout.sites, self.couplings
        norms = np.zeros((sites, sites))
        norms[np.triu_indices(sites, 1)] = np.sqrt(np.einsum("pab,pab->p", blocks, blocks))
        norms += norms.T
        if norms.any():
            means = norms.sum(axis=1) / (sites - 1)
            norms -= np.outer(means, means) / means.mean()
        np.fill_diagonal(norms, 0)
        return norms

    def ranked_pairs(self, separation: int = 1, top: int | None = None) -> list[dict[str, Any]]:
        """Pairs whose positions differ by ``separation`` or more, highest score first."""
        i, j = np.triu_indices(self.layout.sites, 1)
        scores, at, letters = self.pair_scores()[i, j], self.positions, self.reference
        order = np.argsort(-scores, kind="stable")
        order = order[(np.take(at, j) - np.take(at, i))[order] >= separation][:top]
        pairs = [
            {"i": at[a], "letter_i": letters[a], "j": at[b], "letter_j": letters[b], "score": score}
            for a, b, score in zip(*(x[order].tolist() for x in (i, j, scores)), strict=True)
        ]
        if self.distances is not None:
            for pair, apart in zip(pairs, self.distances[i[order], j[order]].tolist(), strict=True):
                pair["distance"] = apart if apart < np.inf else None
                pair["contact"] = bool(apart < self.cutoff) if apart >= 0 else None
        return pairs

    def with_distances(self, distances: Any, *, cutoff: float = 8.0) -> Self:
        """This model with known distances, which its ranked pairs and contact map then show.

        Args:
            distances: What ``pr.io.read_distances`` gives; a frame with columns ``i``, ``j`` and
                ``distance``, numbered as ``positions``; or a (sites, sites) matrix.
            cutoff: The distance below which a pair is in contact, usually in ångströms.
        """
        from propriety.models.fields.potts.contacts import site_distances

        square, notes = site_distances(distances, self.positions, self.reference)
        judged = replace(self, distances=square, cutoff=checked_cutoff(cutoff))
        return judged._noted(notes, self)

    def _noted(self, notes: tuple[str, ...], original: Self) -> Self:
        """A chance for a copy to keep notes, and whatever else of the original is no field."""
        return self

    def precision(self) -> list[dict[str, Any]]:
        """The share in contact of the top L/5, L/2 and L pairs, for L sites, and of all pairs.

        Only pairs whose distance is known count, and only those 6 or more positions apart unless
        there are under 20 sites. The last row is what choosing at random would give.
        """
        if self.distances is None:
            raise InputError("Precision needs known distances: call with_distances first.")
        touching = self.distances[self._judged_pairs()] < self.cutoff
        tops = [max(self.layout.sites // share, 1) for share in (5, 2, 1)]
        rows = []
        for name, top in zip(("L/5", "L/2", "L", "all"), [*tops, None], strict=True):
            count, found = len(touching[:top]), int(touching[:top].sum())
            share = found / count if count else np.nan
            rows.append({"top": name, "pairs": count, "contacts": found, "precision": share})
        return rows

    def _judged_pairs(self) -> tuple[Ints, Ints]:
        """The sites of the pairs that could be predicted contacts, highest score first."""
        at = np.asarray(self.positions)
        wanted = at - at[:, None] >= separation(self.layout)
        i, j = np.nonzero(wanted if self.distances is None else wanted & ~np.isnan(self.distances))
        order = np.argsort(-self.pair_scores()[i, j], kind="stable")
        return i[order], j[order]

    def _codes(self, sequences: Any) -> Array:
        return self._aligned(sequences).codes(self.alphabet)

    def _aligned(self, sequences: Any) -> Alignment:
        if not isinstance(sequences, Alignment):
            rows = sequences_in([sequences] if isinstance(sequences, str) else sequences)
            sequences = align(rows, numbered(rows), None, self.alphabet)
        if (sites := sequences.letters.shape[1]) != self.layout.sites:
            raise InputError(
                f"The model has {self.layout.sites:,} sites, and these sequences have {sites:,}. "
                "Read them with the same focus, or give only the model's columns."
            )
        if not set(sequences.alphabet) - {GAP} <= set(self.alphabet):
            return self._aligned(sequences.sequences)
        return cast(Alignment, sequences)

    def _pairwise(self, dtype: Any = float) -> PairwiseField:
        require_memory(24.0 * len(self.layout), "The matrix of couplings")
        return self.layout.field(self.estimate.astype(dtype, copy=False))

    def log_weight(self, sequences: Any) -> Floats:
        """Σh + ΣJ for each sequence: its log-probability, up to a constant."""
        return self._pairwise().log_weight(self._codes(sequences))

    def conditional(self, sequences: Any) -> Floats:
        """(sequences, sites, states): each site's distribution given the rest of its sequence."""
        codes = self._codes(sequences)
        require_memory(16.0 * codes.size * self.layout.q, f"Conditionals of {len(codes):,} rows")
        return self._pairwise().conditional(codes)

    def site_scores(self, sequences: Any, rule: Rule | str) -> Floats:
        """(sequences, sites): a rule's score of each conditional; 0 if the letter is no state."""
        return self._pairwise().scores(self._codes(sequences), as_rule(rule))

    def mutation_effects(
        self, mutants: str | Sequence[str] | None = None, *, scan: Any = None
    ) -> MutationEffects:
        """The change in log-probability from the reference to each mutant.

        Args:
            mutants: Such as ``["G126A", "M1L,I2V"]``; by default every single substitution.
                ``wt`` is the reference. One at a position or of a letter that the model lacks has
                the effect NaN, unless all are so, which is an error.
            scan: A table with a ``mutant`` column, such as ``pr.io.read_scan`` gives. Its other
                columns are kept, and those of numbers are correlated with the effects.
        """
        return mutation_effects(self.layout, self.estimate, self.reference, mutants, scan)

    def sample(self, n: int = 1, *, burn_in: int = 200, seed: int | None = None) -> list[str]:
        """Draw independent sequences, each the end of a Gibbs chain of its own.

        Args:
            n: How many.
            burn_in: How often a chain redraws every site, after starting from uniform letters.
                Strong couplings need more.
            seed: Fixes the draws, whatever the number of threads.
        """
        require_whole(n, "n", 1)
        require_whole(burn_in, "burn_in", 1)
        require_whole(seed or 0, "seed", 0)
        require_memory(n * (3.0 * self.layout.sites + 100), f"A sample of {n:,} sequences")
        codes = draw(self._pairwise(np.float32), n, burn_in, np.random.default_rng(seed))
        letters = np.frombuffer(self.alphabet.encode(), np.uint8)[codes]
        return [row.tobytes().decode() for row in letters]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the contact map: every pair's score, and the top pairs."""
        from propriety.models.fields.potts.plots import contact_map

        return contact_map(self, ax)
