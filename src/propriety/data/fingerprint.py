"""A few numbers that tell whether two fits saw the same observations."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows


class Fingerprint(NamedTuple):
    """Σ mᵢ and Σ mᵢ·uᵢ, where mᵢ is row i's mass and uᵢ in [0, 1) is a hash of its values.

    Being sums, they add over partitions, ignore the order of rows, and treat a frequency as
    repeated rows. Only their ratio is compared, so the scale of the weights does not matter.
    """

    mass: float = 0.0
    hashed: float = 0.0

    @classmethod
    def of(cls, rows: Rows, values: Array, names: Sequence[str] = ()) -> Fingerprint:
        """That of numbers (n) or (n, k). Columns with ``names`` may come in any order."""
        values = values.reshape(len(values), math.prod(values.shape[1:]))
        keys = [zlib.crc32(str(name).encode()) for name in names or range(values.shape[1])]
        factors, mass = _mixed(np.array(keys, np.uint64) + np.uint64(1)) | np.uint64(1), rows.mass

        def hashed(part: slice) -> float:
            cells = values[part]
            with np.errstate(invalid="ignore"):
                whole = cells.astype(np.int64).view(np.uint64)
            if cells.dtype.kind == "f" and (odd := whole.view(np.int64) != cells).any():
                whole[odd] = _mixed(cells[odd].astype(float).view(np.uint64))
            sums = np.einsum("ij,j->i", whole, factors) + factors.sum()  # Modulo 2⁶⁴.
            u: Floats = _mixed(sums) * 2.0**-64
            return float((mass[part] * u).sum())

        parts = chunks(len(values), 2**17 // max(len(keys), 1) + 1)
        return cls(float(mass.sum()), math.fsum(parallel_map(hashed, parts)))

    def __add__(self, other: Fingerprint) -> Fingerprint:  # type: ignore[override]
        return Fingerprint(self.mass + other.mass, self.hashed + other.hashed)

    @property
    def value(self) -> float:
        """The one number to keep with a fit, and to compare by ``same_fingerprint``."""
        return self.hashed / self.mass if self.mass else 0.0


def same_fingerprint(one: float, other: float) -> bool:
    """Whether two values agree to rounding. Changing one row in n moves a value by about 1/3n."""
    return abs(one - other) < 1e-13


def _mixed(x: Array) -> Array:
    """Scramble 64-bit integers by shifts and odd multipliers, so that every bit affects all."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))
