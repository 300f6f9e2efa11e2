"""The variances that a lattice's estimates would have, beside that of maximum likelihood.

With T the gradient of an image's log-weight and U that of its total score, Fisher's information is
Cov(T), J is Cov(U), and H is -Cov(U, T), because U has mean zero at every value of the parameters.
So an efficiency is a squared canonical correlation, and never passes 1 even when it is simulated.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.progress import progress
from propriety._base.types import Array, Floats
from propriety.fitting.efficiency import as_vector, checked_inverse
from propriety.models.fields.lattice.blocks import JointConditionals
from propriety.models.fields.lattice.encoding import encode
from propriety.models.fields.lattice.model import Lattice
from propriety.models.fields.lattice.problem import parameter_names
from propriety.models.fields.lattice.sampling import chain, pairwise_field, showing
from propriety.models.fields.lattice.score import LatticeScore
from propriety.models.fields.lattice.terms import Scene
from propriety.rules.base import Rule
from propriety.rules.simplex import softmax

DRAWS = 1024
_MOST_SITES = 128**2


def variances(
    model: Lattice,
    parameters: Any,
    rules: Sequence[Rule],
    cliques: str | None = None,
    like: Any = None,
) -> tuple[list[str], Floats, Floats]:
    """The parameters' names, the (rules, P, P) covariances from one image, and the least possible.

    They are exact if the sites have at most 1,024 joint states. Otherwise they come from that many
    Gibbs draws under the model's ``seed``, and an efficiency has a standard error of up to 0.025.

    Args:
        model: The model.
        parameters: The true values, in order or by name.
        rules: The rules to compare.
        cliques: By default, the model's.
        like: The shape of a binary image, by default (32, 32); or an array or ``Sites`` that gives
            the shape, the states, and any covariates, mask or graph.
    """
    model = model if cliques is None else model.on_cliques(cliques)
    scene = model.scene(encode(_template(like)))
    names = parameter_names(scene)
    theta = as_vector(parameters, names)
    for rule in rules:  # Refuse cliques that cannot be summed before anything is drawn.
        LatticeScore.of(scene, model.cliques, rule)
    images, share = _images(scene, theta, np.random.default_rng(model.seed))
    # Central differences are exact unless the model is centred.
    changes = [_log_weights(scene, theta + x, images) for x in np.eye(len(theta)) * 1e-4]
    origins = [_log_weights(scene, theta - x, images) for x in np.eye(len(theta)) * 1e-4]
    statistics = np.subtract(changes, origins).T / 2e-4

    def covariance(one: Floats, other: Floats) -> Floats:
        return np.asarray(((one - share @ one).T * share) @ (other - share @ other))

    information = covariance(statistics, statistics)
    bound = checked_inverse(information, names, "by maximum likelihood")
    found = []
    for rule in rules:
        gradients = _gradients(scene, model.cliques, rule, theta, images)
        bread = np.linalg.inv(covariance(gradients, statistics))
        found.append(bread @ covariance(gradients, gradients) @ bread.T)
    return names, np.array(found), bound


def _template(like: Any) -> Any:
    shape = (32, 32) if like is None else like
    if not isinstance(shape, tuple | list) or not all(isinstance(n, int) for n in shape):
        return like
    if len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] > _MOST_SITES:
        raise InputError(f"Give rows and columns for up to {_MOST_SITES:,} sites, not {shape}.")
    return np.indices(shape).sum(axis=0) % 2


def _images(scene: Scene, theta: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
    """Images, with the probability that each stands for."""
    sites = int(np.count_nonzero(scene.scored))
    if not 0 < sites <= _MOST_SITES:
        raise InputError(f"Efficiency needs 1 to {_MOST_SITES:,} scored sites, not {sites:,}.")
    if sites * np.log2(scene.states) > np.log2(DRAWS):
        draws = itertools.islice(chain(scene, theta, rng, burn_in=500), DRAWS)
        return np.array(list(draws)), np.full(DRAWS, 1 / DRAWS)
    images = np.repeat(scene.field.codes[None], scene.states**sites, axis=0)
    images[:, scene.scored] = list(itertools.product(range(scene.states), repeat=sites))
    return images, softmax(_log_weights(scene, theta, images))


def _log_weights(scene: Scene, theta: Floats, images: Array) -> Floats:
    return pairwise_field(scene, theta).log_weight(images.reshape(len(images), -1))


def _gradients(scene: Scene, cliques: str, rule: Rule, theta: Floats, images: Array) -> Floats:
    whole = LatticeScore.of(scene, cliques, rule).parts[0]
    if cliques == "all" and isinstance(whole, JointConditionals):
        states = images[:, scene.scored]
        return whole.gradients_at(states @ scene.states ** np.arange(states.shape[1])[::-1], theta)
    gradients = np.empty((len(images), len(theta)))
    with progress("Simulating") as advance:
        for done, image in enumerate(images):
            score = LatticeScore.of(showing(scene, image), cliques, rule)
            gradients[done] = score.totals(theta, 1).gradient
            advance((done + 1) / len(images))
    return gradients
