"""Any result as one HTML page that needs no other file, no script and no network."""

import base64
import itertools
from importlib import metadata, resources

import jinja2

from propriety._base.files import PathLike, atomic_write
from propriety._base.result import Grid, Picture, Result
from propriety.report.figure import render

# Browsers slow down on far longer tables, and --output has every row.
_MOST_ROWS = 2000


def _image(picture: Picture) -> dict[str, object]:
    """A picture as PNG, whose size, unlike that of SVG, does not grow with the number of cases."""
    return {
        "caption": picture.caption,
        "data": base64.b64encode(render(picture, "png", dpi=170)).decode(),
        "width": round(110 * picture.size[0]),
        "height": round(110 * picture.size[1]),
    }


def _block(part: str | Grid) -> dict[str, object]:
    if isinstance(part, str):
        return {"text": part}
    shown = Grid(part.rows[:_MOST_ROWS])
    return {
        "title": part.title,
        "table": shown.html(),
        "shown": len(shown.rows),
        "rows": len(part.rows),
    }


def to_html(result: Result, title: str | None = None) -> str:
    """A result as a page: its verdict, its pictures, its tables and its notes.

    Args:
        result: Any result.
        title: A line above the verdict, and the name of the browser's tab.
    """
    parts = list(result.summary())
    opening = list(itertools.takewhile(lambda part: isinstance(part, str), parts))
    rest, pictures = parts[len(opening) :], list(result.pictures())
    if isinstance(appendix := result.appendix(), Result):
        verdict, *tables = appendix.summary()
        opening, rest = [*opening, verdict, *appendix.notes], rest + tables
        pictures += appendix.pictures()
    elif appendix:
        opening.append(appendix)
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(
        title=title or "propriety report",
        opening=opening,
        blocks=[_block(part) for part in rest],
        images=[_image(picture) for picture in pictures],
        notes=result.notes,
        version=metadata.version("propriety"),
    )


def write_html(result: Result, path: PathLike, title: str | None = None) -> None:
    """Write ``to_html(result, title)`` to a file, atomically."""
    page = to_html(result, title)
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))
