"""Which column a user means: names in any case or spacing, patterns, and likely misspellings."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

# The names under which pandas and Dask save an index that has none.
SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")
# What each sign in a pattern matches. Other brackets are plain, since Stan's names have them.
_SIGNS = {"[0-9]*": "[0-9]+", "*": ".*", " ": "[ _]", "_": "[ _]"}


def spellings(name: str, names: Collection[str]) -> list[str]:
    """This very name or, failing that, those that differ from it in case, spaces or underscores."""
    if name in names:
        return [name]
    folded = _fold(name)
    return [one for one in names if _fold(one) == folded]


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The name of which this may be a misspelling."""
    folded = {_fold(one): one for one in names}
    return next((folded[one] for one in difflib.get_close_matches(_fold(name), folded, 1)), None)


def fitting(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a pattern, in which ``*`` is any text and ``[0-9]*`` a whole number."""
    parts = re.split(f"({'|'.join(map(re.escape, _SIGNS))})", pattern)
    wild = re.compile("".join(_SIGNS.get(x) or re.escape(x) for x in parts), re.I | re.S)
    return list(filter(wild.fullmatch, names))


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
