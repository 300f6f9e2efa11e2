"""Files that hold one grid of values: NPY, PNG, TIFF, and the text grids of ESRI and GRASS."""

import io
import re
import warnings
from dataclasses import dataclass, replace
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
# Numbers of TIFF tags.
_SUBFILE, _PHOTOMETRIC, _SAMPLE_FORMAT, _GDAL_NODATA = 254, 262, 339, 42113
_PIXEL_SCALE, _TIE_POINT, _TRANSFORMATION, _GEO_KEYS = 33550, 33922, 34264, 34735
_PIXEL_IS_POINT = (1025, 0, 1, 2)  # The GeoTIFF key that puts coordinates at the cells' centres.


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
    if format_of(head) == "a NumPy array":
        return Raster(_array(file, name))
    if format_of(head) in ("a PNG image", "a TIFF image"):
        return _image(file, name)
    header, end = _header(head)
    if sizes := [(header[r], header[c]) for r, c in _SIZES.items() if {r, c} <= header.keys()]:
        return _text_grid(file.read()[end:], header, sizes[0], name)
    if (found := format_of(head)) in _OTHER_IMAGES:
        raise InputError(f"Cannot read {name}: it is {found}. Save it as PNG or TIFF.")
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


def _image(file: IO[bytes], name: str) -> Raster:
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(io.BytesIO(file.read()), formats=["PNG", "TIFF"]) as image:
                _require_one_layer(image, name)
                image.tile = list(map(_in_decoded_order, image.tile))
                raster = (_colours if len(image.getbands()) > 1 else _band)(image, name)
                return replace(raster, corners=_geotiff_corners(image))
    except (UnidentifiedImageError, SyntaxError):
        raise InputError(
            f"Cannot read {name}: it has 64-bit numbers, a separate mask or other pixels that are "
            "not read, or it is damaged. Save one band of 8, 16 or 32 bits, with a NODATA value."
        ) from None
    except InputError:
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {name}: {error}") from None
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"Cannot read {name}: it is damaged ({error}).") from None


def _in_decoded_order(tile: Any) -> Any:
    """libtiff gives numbers in the machine's byte order, but Pillow expects some in the file's."""
    if tile.codec_name != "libtiff":
        return tile
    return tile._replace(args=(re.sub(r"(16|32)B", r"\1N", tile.args[0]), *tile.args[1:]))


def _geotiff_corners(image: Any) -> Floats | None:
    tags, cells = getattr(image, "tag_v2", {}), np.array([(0.0, 0.0), image.size])
    if _PIXEL_IS_POINT in map(tuple, np.reshape(tags.get(_GEO_KEYS, ()), (-1, 4))):
        cells -= 0.5
    if _TRANSFORMATION in tags:
        matrix = np.reshape(tags[_TRANSFORMATION], (4, 4))
        return np.asarray(cells @ matrix[:2, :2].T + matrix[:2, 3])
    if _TIE_POINT in tags and _PIXEL_SCALE in tags:
        tie, (width, height, *_) = tags[_TIE_POINT], tags[_PIXEL_SCALE]
        return np.asarray((cells - tie[:2]) * (width, -height) + tie[3:5])
    return None


def _require_one_layer(image: Any, name: str) -> None:
    """A stack must not be taken for its first layer. A GeoTIFF's overviews are no layers."""
    for page in range(1, getattr(image, "n_frames", 1)):
        image.seek(page)
        if not getattr(image, "tag_v2", {}).get(_SUBFILE, 0) & 1:
            raise InputError(f"{name} holds several images. Save the one to fit by itself.")
    image.seek(0)


def _band(image: Any, name: str) -> Raster:
    """The stored values, whatever colours show them, less those marked transparent or NODATA."""
    cells, tags = np.asarray(image), getattr(image, "tag_v2", {})
    if tags.get(_PHOTOMETRIC) == 0 and image.mode in ("1", "L"):
        cells = ~cells  # Pillow inverts an image whose 0 is shown as white.
    signed = tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    if tags and cells.dtype.kind in "iu" and cells.itemsize in (1, 4):
        cells = cells.view(f"{'i' if signed else 'u'}{cells.itemsize}")
    missing = np.zeros(cells.shape, bool)
    if _GDAL_NODATA in tags:
        missing = _holds_code(cells, float(tags[_GDAL_NODATA].strip("\0")))
    elif image.has_transparency_data and cells.itemsize > 1:
        missing = cells == image.info["transparency"]
    elif image.has_transparency_data:
        missing = np.asarray(image.convert("RGBA"))[..., 3] == 0
    notes: tuple[str, ...] = ()
    if image.mode == "P":
        used = np.flatnonzero(image.histogram()).tolist()
        palette = bytes(image.getpalette()).ljust(768, b"\0")
        shown = {index: palette[3 * index : 3 * index + 3] for index in used}
        if any(colour != bytes([index] * 3) for index, colour in shown.items()):
            key = listing(f"{index} is #{colour.hex()}" for index, colour in shown.items())
            notes = (f"The values of {name} are the numbers in its palette: {key}.",)
    return Raster(without(cells, missing), notes=notes)


def _colours(image: Any, name: str) -> Raster:
    """Grey levels, or colours as #rrggbb. Transparent pixels are missing."""
    if any(";16" in str(tile.args) for tile in image.tile):  # Pillow keeps only the high byte.
        raise InputError(f"{name} has several bands of 16 bits. Save the one to fit by itself.")
    pixels = np.asarray(image.convert("RGBA"))
    cells = pixels[..., 0]
    if (pixels[..., :3] != pixels[..., :1]).any():
        colours, index = np.unique(pixels.view(">u4")[..., 0] >> 8, return_inverse=True)
        if len(colours) > MOST_STATES + 1:
            raise InputError(
                f"{name} has {len(colours):,} colours. Threshold or classify it first."
            )
        cells = np.array([f"#{colour:06x}" for colour in colours])[index].reshape(cells.shape)
    return Raster(without(cells, pixels[..., 3] == 0))
