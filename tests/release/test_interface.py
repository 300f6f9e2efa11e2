"""The names, signatures, options and JSON keys that the released manual documents still hold.

``interface.json`` was written by this module, run as a script under commit d104a0d. A name may go
only if the changelog gives it, with its upgrade step.
"""

import contextlib
import functools
import inspect
import io
import json
import os
import re
import shlex
import tempfile
from pathlib import Path

import pytest

import propriety as pr
from propriety.cli.app import main

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("interface.json")
PACKAGES = "check decisions fitting forecasts integrations io local models population report rules"
CANCER = "examples/breast_cancer_forecasts.csv --outcome malignant"
WINE = "examples/wine_forecasts.csv --outcome cultivar"
CAPTURES = "examples/netherlands.csv --frequency people"
COMMANDS = [
    f"score {CANCER}",
    f"score {WINE}",
    f"compare {CANCER} --at 0.1",
    "fit ising examples/wine_high_low.csv --columns alcohol,flavanoids,hue",
    "fit ising examples/wine_high_low.csv --columns alcohol,flavanoids,hue --select ebic",
    f"fit counts {CAPTURES} --formula 'captures ~ 1' --family geometric --lowest 1",
    "fit lattice examples/image.png",
    "fit potts examples/hairpin.fasta --plmc-model hairpin.model",
    "mutations tests/release/format_1/potts.propriety",
    f"population {CAPTURES} --count captures",
    "rule examples/biopsy.toml",
    "value examples/scans.toml",
]


def parameters(value):
    """The parameters that may be given by position, in order, and all those that have names."""
    try:
        every = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    named = [one for one in every if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    return {
        "positional": [one.name for one in named if one.kind is one.POSITIONAL_OR_KEYWORD],
        "keywords": [one.name for one in named if one.kind is one.KEYWORD_ONLY],
        "required": [one.name for one in named if one.default is one.empty],
    }


def members(cls):
    """The public attributes that a class of ours declares or inherits from one of ours."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("propriety")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(name for name in names if not name.startswith("_"))


@functools.cache
def names():
    found = {}
    for prefix, package in [("", pr), *((f"{x}.", getattr(pr, x)) for x in PACKAGES.split())]:
        for name in package.__all__:
            value = getattr(package, name)
            # Results are made by the library, so their constructors are no promise.
            built = inspect.isclass(value) and not hasattr(value, "to_dict")
            found[prefix + name] = parameters(value) if inspect.isfunction(value) or built else None
            if inspect.isclass(value) and prefix:
                for member in members(value):
                    method = getattr(value, member, None)
                    is_method = inspect.isfunction(method) or inspect.ismethod(method)
                    found[f"{prefix}{name}.{member}"] = parameters(method) if is_method else None
    return found


def printed(command):
    arguments = [
        str(ROOT / word) if word.startswith(("examples/", "tests/")) else word
        for word in shlex.split(command)
    ]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main(arguments)
    return out.getvalue()


def keys(node, path=""):
    if isinstance(node, list):
        return {key for item in node for key in keys(item, path)}
    items = node.items() if isinstance(node, dict) else ()
    return {key for name, item in items for key in [path + name, *keys(item, f"{path}{name}.")]}


def interface_of(command):
    words = " ".join(command.split()[: 2 if command.startswith("fit") else 1])
    listed = re.sub("\x1b.*?m", "", printed(f"{words} --help"))
    return {
        "options": sorted(set(re.findall(r"^│[ *]+(--[a-z][\w-]*)", listed, re.MULTILINE))),
        "keys": sorted(keys(json.loads(printed(f"{command} --json")))),
    }


def accepts(now, then):
    """Whether every call that suited the old parameters suits the new ones."""
    return (
        now["positional"][: len(then["positional"])] == then["positional"]
        and set(then["keywords"]) <= {*now["positional"], *now["keywords"]}
        and set(now["required"]) <= set(then["required"])
    )


def test_released_names_take_the_calls_that_they_took():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    broken = [
        name
        for name, then in json.loads(SNAPSHOT.read_text())["names"].items()
        if name not in names() or (then and not (names()[name] and accepts(names()[name], then)))
    ]
    assert [name for name in broken if f"{name.split('.', 1)[-1]}`" not in changelog] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_released_options_and_json_keys_remain(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    now, then = interface_of(command), json.loads(SNAPSHOT.read_text())["commands"][command]
    assert set(then["options"]) - set(now["options"]) == set()
    assert set(then["keys"]) - set(now["keys"]) == set()


if __name__ == "__main__":
    os.environ["COLUMNS"] = "200"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        parts = {"names": names(), "commands": {one: interface_of(one) for one in COMMANDS}}
    sections = [
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in part.items())
        + "\n}"
        for title, part in parts.items()
    ]
    SNAPSHOT.write_text("{\n" + ",\n".join(sections) + "\n}\n")
