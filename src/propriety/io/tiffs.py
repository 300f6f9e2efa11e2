"""The stored pixels of a TIFF file, and what its tags say of them."""

import logging
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import tifffile

from propriety._base.errors import InputError, require
from propriety._base.limits import require_memory
from propriety._base.types import Array, Bools, Floats

_GREY, _RGB, _PALETTE = (0, 1), (2, 6), 3  # Photometric interpretations.
_GDAL_NODATA = 42113
_PIXEL_SCALE, _TIE_POINT, _TRANSFORMATION, _GEO_KEYS = 33550, 33922, 34264, 34735
_PIXEL_IS_POINT = (1025, 0, 1, 2)  # The GeoTIFF key that puts coordinates at the cells' centres.

# The library logs its doubts about tags. Without a handler they would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Tiff:
    """One image.

    Attributes:
        bands: (rows, columns, 1), or (rows, columns, 3) for red, green and blue.
        hidden: The pixels that a mask or an alpha band hides.
        nodata: The value that stands for a missing one, if there is one.
        palette: Red, green and blue for each value in turn, if it has a palette.
        corners: As in ``Raster``.
    """

    bands: Array
    hidden: Bools
    nodata: float | None
    palette: bytes | None
    corners: Floats | None


def read_tiff(file: IO[bytes], name: str) -> Tiff:
    """The one image in a file. Its overviews are no images of their own."""
    try:
        with tifffile.TiffFile(file, name="image") as tiff:
            pages: list[Any] = [page for page in tiff.pages if not page.aspage().is_reduced]
            image, *others = [page for page in pages if not page.is_mask]
            # ImageJ may describe a stack's first layer alone.
            if others or image.imagedepth > 1 or (tiff.imagej_metadata or {}).get("images", 1) > 1:
                raise InputError(f"{name} holds several images. Save the one to fit by itself.")
            return _image(image, [page for page in pages if page.is_mask], name)
    except InputError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        if "imagecodecs" in str(error) or isinstance(error, ImportError):
            require("imagecodecs", "tiff", f"The compression of {name}")
        raise InputError(f"Cannot read {name}: it is damaged ({error}).") from None


def _image(page: Any, masks: list[Any], name: str) -> Tiff:
    count, kind = 3 if page.photometric in _RGB else 1, page.dtype
    alpha = tuple(page.extrasamples) in ((1,), (2,))
    known = page.photometric in (*_GREY, *_RGB, _PALETTE) and (count == 1 or kind == np.uint8)
    if not known or page.samplesperpixel != count + alpha or kind.kind == "c":
        raise InputError(f"{name} has several bands. Save the one to fit by itself.")
    require_memory(8 * page.size, name, "Crop it, or make its cells larger.")
    bands = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1)
    bands = bands.reshape(page.imagelength, page.imagewidth, -1)
    hidden = bands[..., -1] == 0 if alpha else np.zeros(bands.shape[:2], bool)
    for mask in masks:
        hidden |= mask.asarray() == 0
    code, palette = page.tags.valueof(_GDAL_NODATA), None
    if page.photometric == _PALETTE:
        palette = (page.colormap.T >> 8).astype(np.uint8).tobytes()
    nodata = None if code is None else float(code.replace(",", "."))
    return Tiff(bands[..., :count], hidden, nodata, palette, _corners(page))


def _corners(page: Any) -> Floats | None:
    tag, cells = page.tags.valueof, np.array([(0.0, 0.0), (page.imagewidth, page.imagelength)])
    if _PIXEL_IS_POINT in map(tuple, np.reshape(tag(_GEO_KEYS, ()), (-1, 4))):
        cells -= 0.5
    if _TRANSFORMATION in page.tags:
        matrix = np.reshape(tag(_TRANSFORMATION), (4, 4))
        return np.asarray(cells @ matrix[:2, :2].T + matrix[:2, 3])
    if _TIE_POINT in page.tags and _PIXEL_SCALE in page.tags:
        tie, (width, height, *_) = tag(_TIE_POINT), tag(_PIXEL_SCALE)
        return np.asarray((cells - tie[:2]) * (width, -height) + tie[3:5])
    return None
