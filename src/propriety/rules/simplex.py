"""Log-weights, log-odds and probabilities, with no loss of accuracy near 0 or 1."""

import numpy as np

from propriety._base.types import Floats, Ints


def normalised(weights: Floats) -> Floats:
    """Weights along the last axis, as probabilities."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def softmax(log_weights: Floats) -> Floats:
    """Probabilities along the last axis."""
    return normalised(np.exp(log_weights - log_weights.max(axis=-1, keepdims=True)))


def logistic(t: Floats) -> tuple[Floats, Floats]:
    """p and 1 - p at log-odds t, each to full relative accuracy."""
    small = np.exp(-np.abs(t))
    large = 1 / (1 + small)
    # Each maximum is either 1 or small. np.where would take five times as long on mixed signs.
    return np.maximum(small, t >= 0) * large, np.maximum(small, t < 0) * large


def logit(p: Floats) -> Floats:
    """The log-odds of probabilities."""
    t: Floats = np.log(p) - np.log1p(-p)
    return t


def softplus(t: Floats) -> Floats:
    """log(1 + exp(t)), several times faster than ``np.logaddexp``."""
    value: Floats = np.maximum(t, 0) + np.log1p(np.exp(-np.abs(t)))
    return value


def one_hot(outcome: Ints, count: int) -> Floats:
    """Indicators of the outcome along a new last axis."""
    return np.equal(outcome[..., None], np.arange(count)).astype(float)


def others(values: Floats) -> Floats:
    """For each entry of the last axis, the sum of the rest, with no subtraction to cancel."""
    rest = np.zeros_like(values)
    rest[..., 1:] += np.cumsum(values[..., :-1], axis=-1)
    rest[..., :-1] += np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
    return rest


def outer(left: Floats, right: Floats) -> Floats:
    """Outer products over the last axis."""
    return left[..., :, None] * right[..., None, :]


def covariance(p: Floats) -> Floats:
    """diag(p) - pp', which is the derivative of ``softmax``."""
    return np.where(np.eye(p.shape[-1], dtype=bool), (p * others(p))[..., None], -outer(p, p))
