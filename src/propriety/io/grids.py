"""Images, grids and graphs of sites, for the lattice model."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, os_errors
from propriety._base.types import Array
from propriety.data.read.tables import read_table
from propriety.data.table import Table, label_key
from propriety.models.fields.lattice.sites import MOST_STATES, Sites, numbers_in, site_columns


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
        path: A grid of states as NPY, PNG, or a table with no header. With ``outcome``, a table
            with a row for each site.
        covariates: Grids of the same shape, named after their files. With ``outcome``, columns.
        mask: A grid that is 0 outside the region.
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
        graph = _graph(table, id, read_table(edges))
        return Sites(table[outcome], site_columns(table, names), graph=graph, notes=table.notes)
    notes: list[str] = []
    others = {key: value for key, value in reading.items() if key not in ("sheet", "skip")}
    files = [Path(file) for file in covariates]
    grids = {file.stem: _grid(file, others, notes, numeric=True) for file in files}
    if len(grids) < len(files):
        raise InputError("Covariates are named after their files, so those need different names.")
    region = None if mask is None else _grid(mask, others | {"na": ()}, notes, numeric=True)
    return Sites(_grid(path, reading, notes, numeric=False), grids, region, notes=tuple(notes))


def _grid(path: PathLike, reading: dict[str, Any], notes: list[str], *, numeric: bool) -> Array:
    suffix = Path(path).suffix.lower()
    if suffix in (".tif", ".tiff", ".jpg", ".jpeg", ".gif", ".bmp"):
        raise InputError(f"Cannot read {path}: save the image as PNG, or its cells as NPY or CSV.")
    if suffix not in (".npy", ".png"):
        table = _unlabelled(read_table(path, header=False, **reading), notes)
        if numeric or all(table.kind(name) in ("number", "boolean", "empty") for name in table):
            return np.column_stack([numbers_in(table, name) for name in table])
        return np.column_stack([_words(table, name) for name in table])
    with os_errors("read", path):
        grid = _array(path) if suffix == ".npy" else _image(path)
    codes = [key for key in map(label_key, reading.get("na", ())) if isinstance(key, float)]
    return np.ma.masked_where(np.isin(grid, codes), grid) if codes else grid


def _words(table: Table, name: str) -> Array:
    """A column as text, with a number spelt alike whether or not its column holds words too."""
    codes, labels = table.categories(name)
    keys = zip(map(label_key, labels), labels, strict=True)
    words = [f"{key:.15g}" if isinstance(key, float) else label for key, label in keys]
    return np.array([*words, None], object)[codes]


def _array(path: PathLike) -> Array:
    from tokenize import TokenError

    try:  # Mapping the file checks the size that it claims before anything is allocated.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, TokenError) as error:
        raise InputError(f"{path} is not a whole NPY file of numbers or text: {error}.") from None


def _image(path: PathLike) -> Array:
    """Grey levels or palette numbers, or colours as #rrggbb; transparent pixels are missing."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=["PNG"])
        with image:
            if image.mode in ("1", "L", "I", "I;16") and not image.has_transparency_data:
                return np.asarray(image)
            pixels = np.asarray(image.convert("RGBA"))
    except (Image.DecompressionBombWarning, Image.DecompressionBombError, SyntaxError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    grid = pixels[..., 0]
    if (pixels[..., :3] != pixels[..., :1]).any():
        colours, index = np.unique(pixels.view(">u4")[..., 0] >> 8, return_inverse=True)
        if len(colours) > MOST_STATES + 1:
            raise InputError(
                f"{path} has {len(colours):,} colours. Threshold or classify it first."
            )
        grid = np.array([f"#{colour:06x}" for colour in colours])[index].reshape(grid.shape)
    clear = pixels[..., 3] == 0
    return np.ma.array(grid, mask=clear) if clear.any() else grid


def _unlabelled(table: Table, notes: list[str]) -> Table:
    """Drop the column and row names that R, pandas and spreadsheets write round a grid."""
    notes += table.notes
    first = table.take(slice(1))
    if len(table) > 1 and _are_names([first[name][0] for name in table]):
        table = table.take(slice(1, None))
        notes.append(f"Took the first row of {table.source} for column names.")
    if len(table.names) > 1 and _are_names(list(table[table.names[0]])):
        table = table.select(table.names[1:])
        notes.append(f"Took the first column of {table.source} for row names.")
    return table


def _are_names(cells: list[Any]) -> bool:
    """Whether cells are all different, and either words or a count; the corner may be anything."""
    keys = [label_key(cell) for cell in cells[1:]]
    if len(keys) < 3 or len(set(keys)) < len(keys):
        return False
    counting = any(keys == list(range(start, start + len(keys))) for start in (0, 1, 2))
    return counting or all(isinstance(key, str) for key in keys)


def _graph(sites: Table, id: str, edges: Table) -> Any:
    from scipy import sparse

    codes, labels = sites.categories(id)
    if (bad := (codes < 0) | (np.bincount(codes + 1)[codes + 1] > 1)).any():
        raise sites.refusal(id, bad, "a different name for each site", "")
    row = {label_key(labels[code]): position for position, code in enumerate(codes)}
    if len(edges.names) == 3 and edges.names[0].startswith("unnamed"):  # R's and pandas' row names
        edges = edges.select(edges.names[1:])
    if len(edges.names) != 2 or all(label_key(name) in row for name in edges.names):
        raise InputError(
            f"{edges.source} needs a header such as from,to over two columns of sites, but starts "
            f"with {listing(edges.names)}."
        )
    ends = []
    for name in edges.names:
        codes, labels = edges.categories(name)
        ends.append(np.array([*(row.get(label_key(label), -1) for label in labels), -1])[codes])
        if (ends[-1] < 0).any():
            raise edges.refusal(name, ends[-1] < 0, f"sites of {sites.source}", "")
    linked = sparse.coo_array((np.ones(len(edges)), tuple(ends)), shape=(len(sites), len(sites)))
    return (linked + linked.T) != 0
