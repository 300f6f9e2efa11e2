"""Files that hold one grid of values: NPY, PNG, TIFF, and the text grids of ESRI and GRASS."""

import io
import re
import warnings
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Floats
from propriety.data.levels import label_number
from propriety.data.read.formats import first_bytes, format_of
from propriety.models.fields.lattice.sites import MOST_STATES

_HEADER_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*([A-Za-z_]+):?[ \t]+(\S+)[ \t]*[\r\n]")
_SIZES = {"nrows": "ncols", "rows": "cols"}  # As ESRI and GRASS spell them.
_OTHER_IMAGES = ("a JPEG image", "a GIF image", "a BMP image", "a WebP image")


@dataclass(frozen=True)
class Raster:
    """A grid as a file holds it.

    Attributes:
        cells: The values, masked where the file marks them as missing.
        corners: The map's x and y at the outer corners of the first and last cells, if given.
        notes: What a user should know of how the file was read.
    """

    cells: Array
    corners: Floats | None = None
    notes: tuple[str, ...] = ()


def read_raster(file: IO[bytes], name: str) -> Raster | None:
    """The grid in a file of one of these formats, which its first bytes tell; otherwise None."""
    head = first_bytes(file)
    kind = format_of(head)
    if kind == "a NumPy array":
        return Raster(_array(file, name))
    if kind == "a PNG image":
        return _png(file, name)
    if kind == "a TIFF image":
        return _tiff(file, name)
    header, end = _header(head)
    if sizes := [(header[r], header[c]) for r, c in _SIZES.items() if {r, c} <= header.keys()]:
        return _text_grid(file.read()[end:], header, sizes[0], name)
    if kind in _OTHER_IMAGES:
        raise InputError(f"Cannot read {name}: it is {kind}. Save it as PNG or TIFF.")
    return None


def without(cells: Array, missing: Array) -> Array:
    """The cells, masked where they are missing; a plain array if none is."""
    return np.ma.masked_where(missing, cells, copy=False) if missing.any() else cells


def _array(file: IO[bytes], name: str) -> Array:
    from tokenize import TokenError

    try:
        return np.asarray(np.lib.format.read_array(file, allow_pickle=False))
    except (ValueError, TokenError, MemoryError) as error:
        raise InputError(f"{name} is not a whole NPY file of numbers or text: {error}.") from None


def _header(head: bytes) -> tuple[dict[str, str], int]:
    """The leading lines of a keyword and a value, and the position at which they end."""
    header, end = {}, 0
    while line := _HEADER_LINE.match(head, end):
        header[line[1].decode().lower()] = line[2].decode("latin-1").replace(",", ".")
        end = line.end()
    return header, end


def _text_grid(body: bytes, header: dict[str, str], sizes: tuple[str, str], name: str) -> Raster:
    """Values follow in row order, wherever the lines break. Some locales write decimal commas."""
    text = body.decode("latin-1").replace(",", ".").replace("*", "nan").replace("NA", "nan")
    code = header.get("nodata_value", header.get("null", "-9999"))  # The formats' default.
    try:
        shape = int(sizes[0]), int(sizes[1])
        cells = np.fromstring(text, sep=" ").reshape(shape)
        absent = np.nan if code in ("*", "NA") else float(code)
        corners = _corners(header, shape)
    except ValueError:
        raise InputError(
            f"{name} starts as a grid of {sizes[0]} rows and {sizes[1]} columns, but "
            f"{_fault(text, sizes)}."
        ) from None
    return Raster(without(cells, _holds_code(cells, absent)), corners)


def _fault(text: str, sizes: tuple[str, str]) -> str:
    count = 0
    for count, word in enumerate((found[0] for found in re.finditer(r"\S+", text)), 1):
        try:
            float(word)
        except ValueError:
            return f"its value number {count:,} is {word!r:.40}, which is no number"
    if all(size.isdecimal() for size in sizes) and count != int(sizes[0]) * int(sizes[1]):
        return f"it holds {count:,} values"
    return "a value in its header is no number"


def _corners(header: dict[str, str], shape: tuple[int, int]) -> Floats | None:
    if header.keys() >= set(edges := ("west", "north", "east", "south")):
        # GRASS may write degrees and minutes, as 45:30N, which are not read.
        numbers = [label_number(header[edge]) for edge in edges]
        return None if None in numbers else np.array(numbers, float).reshape(2, 2)
    for anchor, shift in (("corner", 0.0), ("center", 0.5)):
        if {f"xll{anchor}", f"yll{anchor}", "cellsize"} <= header.keys():
            cells = np.array([(0, shape[0]), (shape[1], 0)]) - shift
            origin = [float(header[f"{axis}ll{anchor}"]) for axis in "xy"]
            return np.asarray(cells * float(header["cellsize"]) + origin)
    return None


def _holds_code(cells: Array, code: float) -> Array:
    """Writers round a huge code, such as -3.4e38, differently in the header and in the cells."""
    if abs(code) > 1e30:
        return np.asarray(np.abs(cells / np.float64(code) - 1) < 0.01)
    return np.asarray(cells == code)


def _png(file: IO[bytes], name: str) -> Raster:
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(io.BytesIO(file.read()), formats=["PNG"]) as image:
                return _pixels(image, name)
    except InputError:
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {name}: {error}") from None
    except (UnidentifiedImageError, SyntaxError, ValueError, TypeError, EOFError):
        raise InputError(f"Cannot read {name}: it is damaged.") from None


def _pixels(image: Any, name: str) -> Raster:
    """The stored values, whatever colours show them, less those marked transparent."""
    if image.n_frames > 1:
        raise InputError(f"{name} holds several images. Save the one to fit by itself.")
    if len(image.getbands()) > 1:
        if any(";16" in str(tile.args) for tile in image.tile):  # Pillow keeps only the high byte.
            raise InputError(f"{name} has several bands of 16 bits. Save the one to fit by itself.")
        pixels = np.asarray(image.convert("RGBA"))
        return Raster(without(_colours(pixels[..., :3], name), pixels[..., 3] == 0))
    cells = np.asarray(image)
    missing = np.zeros(cells.shape, bool)
    if image.has_transparency_data and cells.itemsize > 1:
        missing = cells == image.info["transparency"]
    elif image.has_transparency_data:
        missing = np.asarray(image.convert("RGBA"))[..., 3] == 0
    palette = bytes(image.getpalette()) if image.mode == "P" else None
    return Raster(without(cells, missing), notes=_palette_notes(cells, palette, name))


def _tiff(file: IO[bytes], name: str) -> Raster:
    from propriety.io.tiffs import read_tiff

    image = read_tiff(io.BytesIO(file.read()), name)
    cells, missing = _colours(image.bands, name), image.hidden
    if image.nodata is not None:
        missing = missing | _holds_code(image.bands, image.nodata).all(axis=-1)
    return Raster(
        without(cells, missing), image.corners, _palette_notes(cells, image.palette, name)
    )


def _palette_notes(cells: Array, palette: bytes | None, name: str) -> tuple[str, ...]:
    if not palette:
        return ()
    used = np.flatnonzero(np.bincount(cells.ravel())).tolist()
    shown = {index: palette[3 * index : 3 * index + 3].ljust(3, b"\0") for index in used}
    if all([*colour] == [index] * 3 for index, colour in shown.items()):
        return ()
    key = listing(f"{index} is #{colour.hex()}" for index, colour in shown.items())
    return (f"The values of {name} are the numbers in its palette: {key}.",)


def _colours(bands: Array, name: str) -> Array:
    """Grey levels, or colours as #rrggbb."""
    if bands.shape[-1] == 1 or (bands == bands[..., :1]).all():
        return bands[..., 0]
    colours, index = np.unique(bands @ np.array([2**16, 2**8, 1], np.int32), return_inverse=True)
    if len(colours) > MOST_STATES + 1:
        raise InputError(f"{name} has {len(colours):,} colours. Threshold or classify it first.")
    return np.array([f"#{colour:06x}" for colour in colours])[index].reshape(bands.shape[:2])
