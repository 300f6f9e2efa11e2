"""Images, grids and graphs of sites, for the lattice model."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike
from propriety._base.types import Array
from propriety.data.graphs import read_graph
from propriety.data.levels import label_number, label_text
from propriety.data.read.formats import open_bytes
from propriety.data.read.options import pairs
from propriety.data.read.tables import read_table
from propriety.data.table import Table
from propriety.io.rasters import Raster, read_raster, without
from propriety.models.fields.lattice.sites import Sites, numbers_in, site_columns


def read_sites(
    path: PathLike,
    *,
    covariates: Iterable[PathLike] = (),
    mask: PathLike | None = None,
    coordinates: Sequence[str] | None = None,
    edges: PathLike | None = None,
    outcome: str | None = None,
    id: str | None = None,
    **reading: Any,
) -> Sites:
    """Read the data for ``pr.models.Lattice``.

    Args:
        path: A grid of states as NPY, PNG, TIFF, an ESRI ASCII grid, or a table with no header.
            With ``outcome``, a table with a row for each site.
        covariates: Grids of the same shape, named after their files. With ``outcome``, columns.
        mask: A grid that is 0 or missing outside the region.
        coordinates: The two columns that give each site's row and column.
        edges: In their place, a table whose two columns name pairs of neighbouring sites.
        outcome: The column of states.
        id: With ``edges``, the column that names the sites.
        **reading: Options of ``read_table``; ``na`` applies to images too.
    """
    if any(given is not None for given in (outcome, coordinates, edges, id)):
        on_graph = edges is not None and id is not None and coordinates is None
        on_grid = edges is None and id is None and coordinates is not None
        if outcome is None or mask is not None or not (on_graph or on_grid):
            raise InputError(
                "A table with a row a site needs --outcome COL, and either --coordinates ROW,COL "
                "or both --edges FILE and --id COL. It takes no --mask."
            )
        table, names = read_table(path, **reading), map(str, covariates)
        if edges is None or id is None:
            return Sites.from_table(table, outcome, coordinates or (), names)
        graph = read_graph(read_table(edges), _site_names(table, id), what="site").adjacency()
        columns = site_columns(table, names)
        return Sites(table[outcome], columns, None, graph, table.notes, table.left_out)
    others = {key: value for key, value in reading.items() if key not in ("sheet", "skip")}
    files = [Path(file) for file in covariates]
    if len({file.stem for file in files}) < len(files):
        raise InputError("Covariates are named after their files, so those need different names.")
    na = _codes_by_file(reading.get("na", ()), [Path(path), *files])
    states = _grid(path, reading | {"na": na[Path(path).stem]}, numeric=False)
    layers = [(file, _grid(file, others | {"na": na[file.stem]}, numeric=True)) for file in files]
    grids = {file.stem: layer.cells for file, layer in layers}
    if mask is not None:
        layers.append((Path(mask), _grid(mask, others | {"na": ()}, numeric=True)))
    _require_same_ground(layers := [(Path(path), states), *layers])
    notes = tuple(note for _, layer in layers for note in layer.notes)
    return Sites(states.cells, grids, None if mask is None else layers[-1][1].cells, notes=notes)


def _codes_by_file(na: Any, files: list[Path]) -> dict[str, list[str]]:
    """Each grid's codes for a missing value. ``height=-9999`` is for the file called height."""
    given, stems = pairs(na), [file.stem for file in files]
    if odd := [f"{name}={code}" for name, code in given if name not in ("", *stems)]:
        raise InputError(f"--na {odd[0]} names no grid. The grids are {listing(stems)}.")
    return {stem: [code for name, code in given if name in ("", stem)] for stem in stems}


def _require_same_ground(layers: list[tuple[Path, Raster]]) -> None:
    """Cells are matched by position, so maps must agree to within a quarter of a cell."""
    maps = [(file, x.corners, x.cells.shape) for file, x in layers if x.corners is not None]
    for (first, known, shape), (file, corners, _) in itertools.product(maps[:1], maps[1:]):
        if (np.abs(corners - known) > np.ptp(known, axis=0) / shape[::-1] / 4).any():
            span = "({:.10g}, {:.10g}) to ({:.10g}, {:.10g})".format
            raise InputError(
                f"{file} does not cover the same ground as {first}: they run from "
                f"{span(*corners.flat)} and from {span(*known.flat)}. Resample one onto the other."
            )


def _grid(path: PathLike, reading: dict[str, Any], *, numeric: bool) -> Raster:
    raster = None
    if os.path.isfile(path):  # A pipe can be read only once, and is taken for a table.
        with open_bytes(path) as file:
            raster = read_raster(file, os.fspath(path))
    if raster is None:
        return _from_table(path, reading, numeric=numeric)
    codes = [float(x) for x in map(label_number, reading["na"]) if x is not None]
    if not codes:
        return raster
    return replace(raster, cells=without(raster.cells, np.isin(raster.cells, codes)))


def _from_table(path: PathLike, reading: dict[str, Any], *, numeric: bool) -> Raster:
    options: dict[str, Any] = reading | {"header": False}
    table = read_table(path, **options)
    notes = list(table.notes)
    # R, pandas and spreadsheets write names round a grid.
    first = table.take(slice(1))
    if reading.get("header", True) and len(table) > 1 and _are_names([first[x][0] for x in table]):
        table = table.take(slice(1, None))
        notes.append(f"Took the first row of {table.source} for column names.")
    if len(table.names) > 1 and _are_names(list(table[table.names[0]])):
        table = table.select(table.names[1:])
        notes.append(f"Took the first column of {table.source} for row names.")
    numeric |= all(table.kind(name) in ("number", "boolean", "empty") for name in table)
    read = numbers_in if numeric else _words
    return Raster(np.column_stack([read(table, name) for name in table]), notes=tuple(notes))


def _words(table: Table, name: str) -> Array:
    """A column as text, with None for a gap."""
    codes, labels = table.labels(name)
    return np.array([*labels, None], object)[codes]


def _are_names(cells: list[Any]) -> bool:
    """Whether cells are all different, and either words or a count; the corner may be anything."""
    texts = [label_text(cell) for cell in cells[1:]]
    if len(texts) < 3 or len(set(texts)) < len(texts):
        return False
    numbers = list(map(label_number, texts))
    counting = any(numbers == list(range(start, start + len(texts))) for start in (0, 1, 2))
    return counting or all(number is None for number in numbers)


def _site_names(sites: Table, id: str) -> list[Any]:
    codes, labels = sites.labels(id)
    if (bad := (codes < 0) | (np.bincount(codes + 1)[codes + 1] > 1)).any():
        raise sites.refusal(id, bad, "a different name for each site", "")
    return [labels[code] for code in codes]
