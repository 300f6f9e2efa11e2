"""A network's objectives on cliques larger than one variable: pairs on edges, and whole rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.partitions import Partitions
from propriety._base.threads import chunks
from propriety._base.types import Floats
from propriety.fitting.cliques import Block, sum_blocks
from propriety.fitting.matrices import inverse
from propriety.fitting.objective import Search
from propriety.models.fields.family import FieldBlock
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.objective import NetworkObjective, half_log_determinants
from propriety.models.fields.network.sites import SiteObjective
from propriety.models.fields.network.whole_space import Space, WholeSpaceBlock, has_closed_form
from propriety.rules.base import Rule
from propriety.rules.simplex import softmax


def groups_of(cliques: str, layout: NetworkLayout) -> list[list[int]]:
    """The variables that change together within each clique."""
    variables = list(range(len(layout.sizes)))
    if cliques == "all":
        return [variables]
    joined = layout.adjacent & (cliques == "pairs")
    pairs: list[list[int]] = np.argwhere(np.triu(joined)).tolist()
    return pairs + [[variable] for variable in variables if not joined[variable].any()]


def pair_blocks(piece: Coded, layout: NetworkLayout, rules: Sequence[Rule]) -> Sequence[Block]:
    """Blocks whose Jacobians on one edge take a few megabytes."""
    size = max(64, 2**18 // (int(layout.sizes.max()) ** 2 * layout.widest))
    parts = (piece.take(rows) for rows in chunks(len(piece.codes), size))
    groups = groups_of("pairs", layout)
    return [
        FieldBlock(layout.family, x.codes, x.rows, rules[0], groups, x.covariates) for x in parts
    ]


def whole_blocks(piece: Coded, layout: NetworkLayout, rules: Sequence[Rule]) -> Sequence[Block]:
    """Blocks that are large, since each sums over the whole space for itself."""
    parts = (piece.take(rows) for rows in chunks(len(piece.codes), max(256, 2**24 // layout.size)))
    space = Space(layout)
    return [WholeSpaceBlock(part.codes, part.rows, space, rules[0]) for part in parts]


class Pairs(NetworkObjective):
    """The score of each edge's two variables together, given the rest of the row.

    A variable with no edge is scored alone.
    """

    def make_blocks(self) -> Partitions[Sequence[Block]]:
        return self.pieces.map(pair_blocks, self.layout, self.rules)

    def half_log_determinant(self, theta: Floats) -> tuple[float, Floats]:
        """With z a point's centred Jacobian, I = Σ p·zzᵀ, and the gradient is ½ Σ p·(zᵀI⁻¹z)·z."""
        informations = self.blocks.sum(sum_blocks, _informations, len(theta), theta) * self.scale
        value = sum(map(half_log_determinants, informations))
        inverses = [inverse(information) for information in informations]
        gradient = self.blocks.sum(sum_blocks, _leverage_gradient, 1, theta, inverses)
        return value, gradient * self.scale

    def model_covariance(self, theta: Floats) -> Floats:
        """That of single variables, which are nearly as efficient when no parameter is shared."""
        return SiteObjective(self.pieces, self.layout, self.rules, self.tallies).model_covariance(
            theta
        )


def _centred(block: Block, theta: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
    """For each clique: its parameters; and each row's and point's z, and probability times mass."""
    for batch in block.cliques(theta, 1):
        assert batch.jacobian is not None
        p = softmax(batch.log_weights)
        centred = (batch.jacobian - p[:, None] @ batch.jacobian).reshape(p.size, -1)
        yield batch.parameters, centred, (p * block.rows.mass[:, None]).ravel()


def _informations(block: Block, theta: Floats) -> Any:
    each = [(z.T * weight) @ z for _, z, weight in _centred(block, theta)]
    return np.fromiter(each, object)  # Arrays of matrices add up entry by entry.


def _leverage_gradient(block: Block, theta: Floats, inverses: Sequence[Floats]) -> Floats:
    gradient = np.zeros(len(theta))
    for (own, z, weight), bread in zip(_centred(block, theta), inverses, strict=True):
        gradient[own] += weight * np.vecdot(z @ bread, z) @ z / 2
    return gradient


class WholeRows(NetworkObjective):
    """The score of each row among all possible rows."""

    leverage = "even"  # Nothing is conditioned on, so every row has the same expected curvature.

    def make_blocks(self) -> Partitions[Sequence[Block]]:
        return self.pieces.map(whole_blocks, self.layout, self.rules)

    def plain_search(self) -> Search | None:
        """Without a closed form, a Hessian costs two gradients for each parameter."""
        if has_closed_form(self.rules[0]):
            return None
        self.convex = False  # Start from the log rule's fit, which shows that a minimum exists.
        return Search(self.tolerance / 1e4, newton_last=True)

    @cached_property
    def _space(self) -> Space:
        return Space(self.layout)

    def half_log_determinant(self, theta: Floats) -> tuple[float, Floats]:
        """I = nΣ, and the gradient is ½ E[q·(T - μ)], where q = (T - μ)ᵀΣ⁻¹(T - μ)."""
        space = self._space
        p = softmax(space.linear(theta))
        mean, spread = space.covariance(p)
        value, bread = half_log_determinants(self.n * spread), inverse(spread)
        # Constants in q can be left out, since T - μ has mean 0.
        weighted = p * (space.quadratic(bread) - 2 * space.linear(bread @ mean))
        return value, (space.sums(weighted) - weighted.sum() * mean) / 2

    def model_covariance(self, theta: Floats) -> Floats:
        return inverse(self.totals(theta, 2).hessian)


OBJECTIVES: dict[str, type[NetworkObjective]] = {
    "sites": SiteObjective,
    "pairs": Pairs,
    "all": WholeRows,
}
