"""The exact variances of a network's estimates, by summing over every possible row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.threads import chunks
from propriety._base.types import Floats
from propriety.data.rows import Rows, Weighting
from propriety.fitting.cliques import Block
from propriety.fitting.efficiency import (
    Parameters,
    Variances,
    as_vector,
    checked_inverse,
    expected_sandwich,
)
from propriety.fitting.problem import Rules
from propriety.local.spaces.neighbourhood import MOST_LISTED
from propriety.models.fields.family import FieldBlock
from propriety.models.fields.network.cliques import groups_of, whole_blocks
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout, States
from propriety.models.fields.network.model import Ising
from propriety.models.fields.network.whole_space import Space
from propriety.rules.simplex import softmax


def variances(model: Ising, parameters: Parameters, rules: Sequence[Rules], data: Any) -> Variances:
    """Those of one complete row, on the model's graph, whose variables are those of ``data``."""
    if model.select:
        raise InputError("Efficiency needs a given graph, so leave out select=.")
    if model.covariates:
        raise InputError("Efficiency sums over every possible row, so it takes no covariates.")
    found = None if data is None else replace(model, missing="drop").read(data, Weighting())
    states = _states(model, parameters) if found is None else found.states
    if math.prod(map(len, states.values())) > MOST_LISTED:
        raise InputError(
            f"Efficiency sums over every possible row, up to {MOST_LISTED:,} as with 20 binary "
            f"variables, and these {len(states):,} variables have more. Try some of them."
        )
    layout = model.layout_of(states, {} if found is None else found.scores, {})
    names = layout.names(states)
    theta = as_vector(parameters, names)
    theta = layout.recode(theta, inverse=True) if model.coding == "pm1" else theta
    space = Space(layout)
    p = softmax(space.linear(theta))
    codes = np.indices(tuple(layout.sizes), np.int8).reshape(len(states), -1).T
    every = Coded(codes, Rows(np.ones(len(p)), p))
    matrices = [checked_inverse(space.covariance(p)[1], names, "by maximum likelihood")]
    for rule in rules:
        blocks = _blocks(model, rule, states, layout, every)
        matrices.append(expected_sandwich(blocks, theta, names, f"on {model.cliques}"))
    recoding: Floats = layout.recoding().toarray() if model.coding == "pm1" else np.eye(len(names))
    bound, *each = recoding @ np.array(matrices) @ recoding.T
    return Variances(names, np.array(each), bound)


def _states(model: Ising, parameters: Parameters) -> States:
    """Without data, the binary variables that the parameters imply."""
    if model.most_states > 2:
        raise InputError("Give data= that shows each variable's states.")
    names = model.columns
    if names is None and isinstance(parameters, Mapping):
        names = [name for name in parameters if ":" not in name]
    if names is None:
        size = np.size(parameters)  # type: ignore[arg-type]
        count = math.isqrt(2 * size)
        if model.graph is not None or count < 2 or count * (count + 1) != 2 * size:
            raise InputError(
                "The parameters do not show which variables there are. Give them by name, or give "
                "the model's columns, or data=."
            )
        names = [f"x{j}" for j in range(count)]
    return dict.fromkeys(names, (0, 1))


def _blocks(
    model: Ising, rule: Rules, states: States, layout: NetworkLayout, every: Coded
) -> Iterator[Block]:
    rules = model.rules(rule, states)
    model.require_cliques(layout, rules[0], len(every.codes))
    if model.cliques == "all":
        yield from whole_blocks(every, layout, rules)
        return
    groups = groups_of(model.cliques, layout)
    for part in map(every.take, chunks(len(every.codes), 4096)):
        yield FieldBlock(
            layout.family, part.codes, part.rows, [rules[g[0]] for g in groups], groups
        )
