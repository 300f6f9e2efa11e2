"""Questions about a symmetric matrix of parameters, whose answers must not depend on units."""

from collections.abc import Sequence

import numpy as np

from propriety._base.threads import chunks
from propriety._base.types import Floats

COLLINEAR = 1e-12
"""An eigenvalue this small in a matrix of correlations is rounding error."""


def diagonal_scale(matrix: Floats) -> Floats:
    """The root of the size of each diagonal entry, or 1 where that is 0."""
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1.0
    return np.asarray(scale)


def _correlations(matrix: Floats) -> Floats:
    scale = diagonal_scale(matrix)
    return matrix / np.outer(scale, scale)


def least_eigenvalue(matrix: Floats) -> float:
    """The least eigenvalue once the diagonal is scaled to 1."""
    return float(np.linalg.eigvalsh(_correlations(matrix))[0])


def collinear_parameters(matrix: Floats, names: Sequence[str]) -> list[str]:
    """The parameters along which a positive semi-definite matrix is singular."""
    values, vectors = np.linalg.eigh(_correlations(matrix))
    share = np.linalg.norm(vectors[:, values < COLLINEAR], axis=1)
    return [name for name, part in zip(names, share, strict=True) if part > 0.02]


def positive_definite(matrix: Floats) -> bool:
    """Whether the matrix has a finite Cholesky factor."""
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix)).all())
    except np.linalg.LinAlgError:
        return False


def inverse(matrix: Floats) -> Floats:
    """The inverse of a symmetric matrix, which must be positive definite if it is large."""
    if len(matrix) <= 600:  # Importing SciPy would take longer than it saves.
        return np.asarray(np.linalg.inv(matrix))
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError
    return mirrored(lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T)


def mirrored(matrix: Floats) -> Floats:
    """Copy the upper triangle over the lower, in place, in strips that stay in the cache."""
    for part in chunks(len(matrix), 64):
        matrix[part.stop :, part] = matrix[part, part.stop :].T
        matrix[part, part] = np.triu(matrix[part, part]) + np.triu(matrix[part, part], 1).T
    return matrix
