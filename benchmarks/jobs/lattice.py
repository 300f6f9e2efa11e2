"""A large binary image, against one pass of its neighbour mask over it."""

import numpy as np
from job import Job

import propriety as pr

MASK = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], dtype=np.uint8)


def image(scale=1):
    rng = np.random.default_rng(0)
    blocks = rng.integers(2, size=(1024 * scale, 1024), dtype=np.uint8)
    noise = rng.integers(8, size=(4096 * scale, 4096), dtype=np.uint8) == 0
    return blocks.repeat(4, axis=0).repeat(4, axis=1) ^ noise


def ours(scale):
    z = image(scale)
    return lambda: pr.fit(pr.models.Lattice(), z).estimate


def sandwich(scale):
    z = image(scale)
    return lambda: pr.fit(pr.models.Lattice(), z, variance="sandwich").estimate


def blocks(scale):
    z = image(scale)
    return lambda: pr.fit(pr.models.Lattice(), z, cliques="3x3").se


def with_height(scale=1):
    z = image(scale)[: 1024 * scale, :1024].copy()
    return z, np.random.default_rng(1).normal(0.2 * z)


def covariate(scale):
    z, height = with_height(scale)
    return lambda: pr.fit(pr.models.Lattice(), pr.models.Sites(z, {"height": height})).estimate


def logistic():
    from scipy import ndimage
    from sklearn.linear_model import LogisticRegression

    z, height = with_height()

    def run():
        x = np.column_stack([height.ravel(), ndimage.convolve(z, MASK, mode="constant").ravel()])
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(x, z.ravel())
        return np.r_[fit.intercept_, fit.coef_[0]]

    return run


def convolve():
    from scipy import ndimage

    z = image()
    return lambda: ndimage.convolve(z, MASK, mode="constant")


def agree(estimate, counts):
    """Our estimate must solve the pseudo-likelihood equations on the peer's neighbour counts."""
    table = np.bincount((2 * counts + image()).ravel()).reshape(5, 2)
    k = np.arange(5)
    residuals = table[:, 1] - table.sum(axis=1) / (1 + np.exp(-estimate[0] - estimate[1] * k))
    return np.allclose([residuals.sum(), residuals @ k], 0, atol=1e-3)


JOBS = [
    Job(
        "lattice",
        "a 4096 x 4096 binary image, standard errors included",
        ours,
        {"scipy.ndimage.convolve": convolve},
        agree,
        scales=True,
    ),
    Job(
        "lattice-covariate",
        "a 1024 x 1024 image with one covariate, standard errors included",
        covariate,
        {"scikit-learn, estimate only": logistic},
        lambda estimate, theirs: np.allclose(estimate, theirs, atol=1e-6),
        scales=True,
    ),
    Job("lattice-sandwich", "the larger image, with sandwich errors", sandwich, scales=True),
    Job("lattice-3x3", "that image in 3x3 blocks, errors included", blocks, scales=True),
]
