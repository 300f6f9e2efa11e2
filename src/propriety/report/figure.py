"""One picture of a result as a file of its own, such as a journal asks for."""

import io
import warnings
from pathlib import Path

from propriety._base.errors import InputError
from propriety._base.files import PathLike, atomic_write
from propriety._base.result import Picture, Result

# Dates and versions are left out, so that the same result gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


def figure_format(path: PathLike) -> str:
    """The format that a figure's name asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _METADATA:
        raise InputError(f"Cannot write {path}: a figure's name must end in .svg, .pdf or .png.")
    return kind


def render(picture: Picture, kind: str, dpi: int) -> bytes:
    """A picture as SVG, PDF or PNG. In the first two its text can still be edited."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, data = Figure(figsize=picture.size, layout="constrained"), io.BytesIO()
    text = rc_context({"svg.fonttype": "none", "svg.hashsalt": "propriety", "pdf.fonttype": 42})
    with warnings.catch_warnings(), text:
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        picture.draw(figure.add_subplot())
        figure.savefig(data, format=kind, dpi=dpi, facecolor="white", metadata=_METADATA[kind])
    return data.getvalue()


def write_figure(result: Result, path: PathLike) -> None:
    """Write a result's main picture as .svg, .pdf or .png (300 dpi), whole or not at all."""
    kind, picture = figure_format(path), result.main_picture()
    if picture is None:
        raise InputError(f"Cannot write {path}: this result has no picture.")
    data = render(picture, kind, dpi=300)
    with atomic_write(path) as file:
        file.write(data)
