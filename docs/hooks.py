"""Give the API reference each package's public names, which are lazy and so hidden from it.

A name that has an entry in extending.md is left to that page.
"""

import importlib
import re
from pathlib import Path


def on_page_markdown(markdown, **_):
    extending = Path(__file__).with_name("extending.md").read_text(encoding="utf-8").splitlines()

    def with_members(found):
        public = importlib.import_module(found[1]).__all__
        names = [name for name in public if f"{found[0]}.{name}" not in extending]
        names.sort(key=lambda name: name[0].isupper())
        return f"{found[0]}\n    options:\n      members: {names}"

    return re.sub(r"^::: (propriety\.[a-z]+)$", with_members, markdown, flags=re.MULTILINE)
