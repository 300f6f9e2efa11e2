"""An approximate inverse Hessian, which cuts L-BFGS from hundreds of steps to about ten.

1. Indicators are centred, so that a change of couplings does not move the sites' frequencies.
2. If sites were independent, a pair's block of the Hessian would be the Kronecker product of the
   two sites' covariances. It is inverted in their eigenvectors. One of those is
   the gauge, a direction that only the penalty sees.
3. Related sequences make a few directions across the whole alignment far more curved than the rest.
   For large models these principal components are found, and flattened to the level of the next.
"""

import itertools
from collections.abc import Callable

import numpy as np

from propriety._base.threads import parallel_map
from propriety._base.types import Floats
from propriety.models.fields.potts.layout import SIDE, PottsLayout
from propriety.models.fields.potts.scoring import aligned
from propriety.rules.base import Rule
from propriety.rules.simplex import covariance

_PSEUDOCOUNT = 0.3
_FLOOR = 1e-6  # Of the effective size: the least curvature assumed, lest rounding be magnified.
_TASKS = 8


class Preconditioner:
    """Steps 1 and 2, in NumPy.

    Args:
        counts: (sites, q) The summed weights of each state.
        size: The summed weights of all rows.
        penalties: Those on fields and on couplings.

    Attributes:
        fields: Those of a model with independent sites, from which to start.
    """

    def __init__(
        self,
        layout: PottsLayout,
        rule: Rule,
        counts: Floats,
        size: float,
        penalties: tuple[float, float],
    ) -> None:
        self.layout, self.size, q = layout, size, layout.q
        smooth = counts + _PSEUDOCOUNT * min(1.0, size)
        p, present = smooth / smooth.sum(axis=1)[:, None], counts.sum(axis=1)[:, None] / size
        self.fields = np.log(p) - np.log(p).mean(axis=1)[:, None]
        f = p * present
        spread, self.basis = np.linalg.eigh(f[:, :, None] * (np.eye(q) - f[:, None, :]))
        self.spread, self.mean = np.maximum(spread, 0), self.rotated(counts / size)
        curvature = size * _relative_curvature(rule, p)
        self.hessian = hessian = curvature * (
            present[..., None] * covariance(p) + _FLOOR * np.eye(q)
        )
        self.inverse = np.linalg.inv(hessian + 2 * penalties[0] * np.eye(q))
        # Fields absorb the mean log-weights only so far as their own penalty lets them.
        self.absorbed = (np.eye(q) - 2 * penalties[0] * self.inverse) @ self.basis
        self.ridge = max(2 * penalties[1], _FLOOR * curvature)
        # A block's curvature is the outer product of its sites' factors, plus the ridge.
        self.factor = np.sqrt(2 * curvature) * self.spread
        # The spread below which the penalty, and not the data, determines a state's couplings.
        self.ridge_spread = np.sqrt(self.ridge / (2 * curvature))

    def rotated(self, values: Floats) -> Floats:
        """(sites, q, ...) values, in each site's eigenvectors."""
        return np.asarray(np.einsum("iab,ia...->ib...", self.basis, values))

    def __call__(self, gradient: Floats) -> Floats:
        out = np.empty_like(gradient)
        (by_field, by_coupling), (fields, couplings) = map(self.layout.split, (gradient, out))
        shift = self._blocks(couplings, by_coupling, (by_field[:, None] @ self.absorbed)[:, 0])
        fields[:] = (self.inverse @ by_field[..., None] - self.absorbed @ shift[..., None])[..., 0]
        return out

    def _blocks(self, out: Floats, blocks: Floats, slope: Floats) -> Floats:
        """Fill in the couplings' step, and return what it adds to the mean log-weights, rotated.

        In the eigenvectors of sites i and j, entry (a, b) of the step is the centred gradient over
        2c·s_ia·s_jb + ridge. Here s holds the sites' eigenvalues, and c is the total weight times
        the rule's relative curvature.
        """
        shift, mean = np.zeros_like(slope), self.mean
        for i in range(self.layout.sites - 1):
            pairs, j = self.layout.after(i), slice(i + 1, None)
            x = self.basis[i].T @ blocks[pairs] @ self.basis[j]
            x -= slope[i, :, None] * mean[j, None] + mean[i, :, None] * slope[j, None]
            x /= self.factor[i, :, None] * self.factor[j, None] + self.ridge
            shift[i] += np.einsum("jab,jb->a", x, mean[j])
            shift[j] += mean[i] @ x
            out[pairs] = self.basis[i] @ x @ self.basis[j].transpose(0, 2, 1)
        return shift


def _relative_curvature(rule: Rule, p: Floats) -> float:
    """The trace of the expected score's Hessian at the truth p, relative to the log score's.

    A proper rule's expected gradient is 0 at every p, so that Hessian is minus the covariance of
    the gradient with the outcome's indicator. Only its size is kept: its shape under independence
    misjudges rare states, which the fitted model predicts well, and slows the Brier rule fivefold.
    """
    sites, q = p.shape
    outcomes = np.tile(np.arange(q), (sites, 1))
    with np.errstate(all="ignore"):
        slopes = rule._from_log_weights(outcomes, np.log(p)[:, None].repeat(q, axis=1), 1).gradient
    ratio = float(-np.einsum("ia,iaa", p, slopes) / (p * (1 - p)).sum())
    return ratio if 0 < ratio < np.inf else 1.0


class Deflating(Preconditioner):
    """All three steps, by kernels in float32."""

    def deflate(self, moments: Callable[[Floats], Floats]) -> None:
        """Find the principal components, given a product with Σ weight·x·x' for indicators x."""
        sites, q = self.mean.shape
        count = min(SIDE, sites * q)
        scale = (1 / np.sqrt(self.spread + self.ridge_spread))[..., None]
        axes = np.random.default_rng(0).normal(size=(sites, q, count))
        for _ in range(4):  # Subspace iteration.
            axes = axes * scale
            image = self.rotated(moments(self.basis @ axes)) / self.size
            image -= self.mean[..., None] * np.einsum("ia,iak->k", self.mean, axes)
            image *= scale
            squares, turn = np.linalg.eigh(_gram(image, image))
            squares = np.maximum(squares, 1e-10 * squares[-1] + 1e-30)
            axes = image @ (turn / np.sqrt(squares))
        level = max(1.0, float(np.sqrt(squares[0])))
        self.excess = np.maximum(np.sqrt(squares) / level, 1)
        self.level, self.axes, self.factor = level, axes, self.factor * np.sqrt(level / 2)
        self._site = [_padded(x) for x in (self.factor, self.mean)]
        self._bases = _padded(self.basis), _padded(self.basis.transpose(0, 2, 1))
        first = [self.layout.after(i).start for i in range(sites)]
        ends = np.searchsorted(first, np.linspace(0, self.layout.pairs, _TASKS + 1)).tolist()
        self._tasks = [(first[a], a, b) for a, b in itertools.pairwise(ends) if a < b]

    def _blocks(self, out: Floats, blocks: Floats, slope: Floats) -> Floats:
        from propriety.models.fields.potts.kernels import restore, whiten

        (sites, q, count), ridge = self.axes.shape, np.float32(self.ridge)
        axes, site = _padded(self.axes), (self._bases[0], *self._site, _padded(slope))
        shares = parallel_map(
            lambda t: whiten(out[t[0] :], blocks[t[0] :], site, axes, ridge, t[1], t[2]),
            self._tasks,
        )
        along = np.sum(shares, axis=0)[:, :q, :count]
        # Between components of relative variances r and s, the curvature is (r + s)/2 too high.
        r = self.excess
        cut = 1 - 2 / (1 + r)
        twice = 2 / (r[:, None] + r) - 1 + cut[:, None] + cut
        change = _padded(self.axes @ (twice * _gram(self.axes, along) / 2) - along * cut)
        left, right = np.concatenate([change, axes], axis=2), aligned(sites, 2 * SIDE, SIDE)
        right[:, :SIDE], right[:, SIDE:] = axes.transpose(0, 2, 1), change.transpose(0, 2, 1)
        back = (self._bases[1], *self._site)
        shares = parallel_map(
            lambda t: restore(out[t[0] :], back, left, right, ridge, t[1], t[2]), self._tasks
        )
        return np.asarray(np.sum(shares, axis=0)[:, :q])


def _gram(left: Floats, right: Floats) -> Floats:
    """left'·right, a site at a time: too small for BLAS to start threads that change the sums."""
    return np.asarray((left.transpose(0, 2, 1) @ right).sum(axis=0))


def _padded(values: Floats) -> Floats:
    out = aligned(len(values), *[SIDE] * (values.ndim - 1))
    out[:] = 0
    out[tuple(map(slice, values.shape))] = values
    return out
