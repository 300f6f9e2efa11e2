"""Inputs that carry labels for their rows are matched by those labels, or refused."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from propriety._base.errors import InputError, listing


def index_of(data: object) -> Any:
    """The pandas index of a series, a frame or a table that was made from one; or else None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.DataFrame):
        return data.index
    return getattr(data, "_index", None) if hasattr(data, "row_numbers") else None


def check_indexes(*objects: object) -> None:
    """Refuse pandas objects whose indexes disagree, since rows are matched by position.

    Mappings are searched for pandas values. Everything else is ignored.
    """
    flat = [x for one in objects for x in (one.values() if isinstance(one, Mapping) else [one])]
    indexes = [index for x in flat if (index := index_of(x)) is not None]
    for index in indexes[1:]:
        if not index.equals(indexes[0]):
            raise InputError(
                "Rows are matched by position, so pandas objects given together need the same "
                f"index, but one has {listing(indexes[0], 4)} and another {listing(index, 4)}. "
                "Line them up with .reindex() or .loc[], or pass .to_numpy() to match by position."
            )
