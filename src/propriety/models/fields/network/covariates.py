"""The columns that a network is conditioned on, and does not model."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats, Ints
from propriety.data.levels import MISSING, UNKNOWN, Levels
from propriety.data.screening import NA_ADVICE
from propriety.data.table import Table
from propriety.models.fields.network.variables import MOST_STATES

Covariates: TypeAlias = Mapping[str, tuple[Any, ...]]
"""Each covariate's labels, of which the first is the reference; none if it holds numbers."""


def own_levels(table: Table, name: str) -> Levels:
    """One partition's labels in a column, up to one more than are allowed."""
    levels = Levels.of(table, name)[1]
    return Levels(levels.labels[: MOST_STATES + 1], levels.order, levels.scale)


def covariate_levels(table: Table) -> dict[str, Levels | None]:
    """One partition's labels in each column, or None for a column of numbers."""
    numeric = ("number", "mixed", "empty")
    return {
        name: None
        if table.kind(name) in numeric and not table.is_categorical(name)
        else own_levels(table, name)
        for name in table
    }


def merged_labels(name: str, partitions: Sequence[Levels | None], role: str) -> tuple[Any, ...]:
    """The labels of all partitions, which must be two or more and not too many."""
    if not (found := [levels for levels in partitions if levels]):
        return ()
    labels: tuple[Any, ...] = functools.reduce(operator.add, found).labels
    if not 2 <= len(labels) <= MOST_STATES:
        raise InputError(
            f"{role} needs 2 to {MOST_STATES} different labels, but in the rows used {name!r} "
            f"holds {listing(labels, 4) if len(labels) < 2 else f'over {MOST_STATES}'}."
        )
    return labels


def column_names(covariates: Covariates) -> tuple[str, ...]:
    """A name for each column of ``covariate_values``."""
    each = ([f"{name}[{x}]" for x in labels[1:]] or [name] for name, labels in covariates.items())
    return tuple(column for own in each for column in own)


def known_codes(table: Table, name: str, labels: Sequence[Any], codes: Ints) -> Ints:
    """A column's codes among a fit's labels, once it is known to hold no others."""
    if (unknown := codes == UNKNOWN).any():
        raise table.refusal(name, unknown, f"the states of the fit, {listing(labels)}", NA_ADVICE)
    return codes


def covariate_values(data: Any, covariates: Covariates) -> Floats | None:
    """(rows, columns): numbers, and indicators of all labels but the first. A gap is NaN."""
    if not covariates:
        return None
    table, columns = Table.of(data), []
    for name, labels in covariates.items():
        if labels:
            codes = known_codes(table, name, labels, Levels(labels).encode(table, name))[:, None]
            columns.append(np.where(codes == MISSING, np.nan, codes == np.arange(1, len(labels))))
            continue
        values = table.numbers(name)
        if (infinite := np.isinf(values)).any():
            raise table.refusal(name, infinite, "finite numbers")
        columns.append(values[:, None])
    return np.hstack(columns)
