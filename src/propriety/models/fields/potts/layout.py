"""The order of a Potts model's parameters: fields (sites, q), then couplings (pairs, q, q)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Array, Floats
from propriety.models.fields.family import PairwiseFamily
from propriety.models.fields.pairwise import Features, PairwiseField

WIDTH = 64
"""The numbers that a kernel adds at once: three sites of a protein, in four AVX-512 registers."""
SIDE = 32
"""The most states that a site may have, and the side to which kernels pad a pair's block."""
STEPS = 32
"""The pieces of a tabulated rule in each unit of log-odds."""


@dataclass(frozen=True)
class PottsLayout(Sequence[str]):
    """Sites and states. As a sequence it names the parameters, ``A12`` and ``A12:C40``, on demand.

    Pairs run over i < j in the order of ``np.triu_indices``, as in plmc's files.
    """

    alphabet: str
    positions: tuple[int, ...]

    @property
    def q(self) -> int:
        """The number of states."""
        return len(self.alphabet)

    @property
    def sites(self) -> int:
        """The number of sites."""
        return len(self.positions)

    @property
    def pairs(self) -> int:
        """The number of pairs of sites."""
        return self.sites * (self.sites - 1) // 2

    def __len__(self) -> int:
        return self.sites * self.q + self.pairs * self.q**2

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        if place < self.sites * self.q:
            return f"{self.alphabet[place % self.q]}{self.positions[place // self.q]}"
        (pair, cell), i = divmod(place - self.sites * self.q, self.q**2), 0
        while pair >= self.sites - 1 - i:
            pair, i = pair - (self.sites - 1 - i), i + 1
        a, b = divmod(cell, self.q)
        return f"{self[i * self.q + a]}:{self[(i + 1 + pair) * self.q + b]}"

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Views of the fields and couplings."""
        size, q = self.sites * self.q, self.q
        return theta[:size].reshape(-1, q), theta[size:].reshape(-1, q, q)

    def after(self, i: int) -> slice:
        """The pairs (i, j) for j > i."""
        start = i * (2 * self.sites - i - 1) // 2
        return slice(start, start + self.sites - 1 - i)

    def square(self, couplings: Floats) -> Floats:
        """(sites, q, sites, q): the symmetric matrix of these blocks, zero on its diagonal."""
        matrix = np.zeros((self.sites, self.q) * 2, couplings.dtype)
        for i in range(self.sites):
            matrix[i, :, i + 1 :] = couplings[self.after(i)].transpose(1, 0, 2)
            matrix[i + 1 :, :, i] = couplings[self.after(i)].transpose(0, 2, 1)
        return matrix

    def upper(self, matrix: Floats) -> Floats:
        """(pairs, q, q): the blocks above the diagonal of a matrix over sites and states."""
        i, j = np.triu_indices(self.sites, 1)
        return matrix.reshape((self.sites, self.q) * 2)[i, :, j]

    @property
    def features(self) -> Features:
        """An indicator for every state. The penalty, and no reference state, fixes the gauge."""
        return Features.of(np.full(self.sites, self.q), reference=False)

    def field(self, theta: Array) -> PairwiseField:
        """The field at these parameters, in their floating-point type."""
        fields, couplings = self.split(theta)
        return PairwiseField(self.features, fields, self.square(couplings).reshape(fields.size, -1))

    def family(self) -> PairwiseFamily:
        """Where each parameter stands, for the general path."""
        from scipy import sparse

        numbered = self.field(np.arange(1, len(self) + 1))
        fields = sparse.eye_array(numbered.fields.size, len(self), format="csr")
        return PairwiseFamily(self.features, fields, numbered.couplings - 1)


def separation(layout: PottsLayout) -> int:
    """How far apart a pair must be to count as a contact: neighbours in the chain always touch."""
    return 6 if layout.sites >= 20 else 1
