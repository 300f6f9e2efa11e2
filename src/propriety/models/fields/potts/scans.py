"""Mutational scans: tables of mutants, with whatever was measured of them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.ranks import centred_ranks
from propriety._base.types import Floats
from propriety.data.table import Table

MUTANT_COLUMN = re.compile(r"\b(mutant|mutation|variant)s?\b", re.IGNORECASE)


def mutants_in(scan: Table) -> tuple[list[str], Table]:
    """The mutants, and the other columns of the rows that name one."""
    usual = "x0" if scan.names[:1] == ("x0",) else "mutant"  # A table with no header has an x0.
    name = scan.resolve(next(filter(MUTANT_COLUMN.fullmatch, scan.names), usual))
    if not len(scan := scan.take(~scan.missing(name))):
        raise InputError(f"{scan.source or 'The scan'} lists no mutants.")
    return [str(mutant) for mutant in scan[name]], scan.select(x for x in scan.names if x != name)


def own_columns(scan: Table) -> dict[str, list[Any]]:
    """Each column's cells, with None for missing. Whole numbers stay whole, and 007 stays text."""
    columns = {}
    for name in scan.names:
        cells = [scan.cell(name, row) for row in range(len(scan))]
        if scan.kind(name) == "number" and not any(re.match(r"0\d|\d{16}", str(x)) for x in cells):
            values = scan.numbers(name)
            whole = (np.isnan(values) | (values == values.round()) & (abs(values) < 2**53)).all()
            cells = [int(x) if whole and not np.isnan(x) else x for x in values.tolist()]
        cells = [None if gone else x for x, gone in zip(cells, scan.missing(name), strict=True)]
        columns[_free_name(name, scan)] = cells
    return columns


def measurements(scan: Table) -> dict[str, Floats]:
    """The columns of numbers, with NaN for any cell that is not one."""
    numeric = (name for name in scan.names if scan.kind(name) in ("number", "mixed"))
    return {_free_name(name, scan): scan.numbers(name, strict=False) for name in numeric}


def _free_name(name: str, scan: Table) -> str:
    free = name
    while free in ("mutant", "effect") or (free != name and free in scan.names):
        free = f"scan_{free}"
    return free


def rank_correlations(effects: Floats, measured: Mapping[str, Floats]) -> list[dict[str, Any]]:
    """Spearman's correlation with each column, over the mutants that have both; NaN if constant."""
    found = []
    for name, values in measured.items():
        both = ~np.isnan(effects) & ~np.isnan(values)
        x, y = centred_ranks(effects[both]), centred_ranks(values[both])
        spearman = float(x @ y / norm) if (norm := np.sqrt((x @ x) * (y @ y))) else np.nan
        found.append({"column": name, "n": int(both.sum()), "spearman": spearman})
    return found
