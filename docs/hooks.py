"""Give the API reference each package's public names, which are lazy and so hidden from it."""

import importlib
import re


def on_page_markdown(markdown, **_):
    def with_members(found):
        names = importlib.import_module(found[1]).__all__
        return f"{found[0]}\n    options:\n      members: {names}"

    return re.sub(r"^::: (propriety\.[a-z]+)$", with_members, markdown, flags=re.MULTILINE)
