"""The examples in the manual and in docstrings run, in a folder with a copy of ``examples/``."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from matplotlib import pyplot

import propriety

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]
DOCUMENTED = [
    ".".join(file.relative_to(ROOT / "src").with_suffix("").parts)
    for file in sorted(ROOT.glob("src/propriety/**/*.py"))
    if ">>>" in file.read_text(encoding="utf-8")
]
NUMBER = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, examples):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def run_console(block, cli):
    """Run each command, and look for every decimal that the page shows in what it prints."""
    for session in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, shown = session.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        if program == "propriety":
            status, out, err = cli(*arguments)
        else:
            done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
            status, out, err = done.returncode, done.stdout, done.stderr
        assert (status != 0) == ("Error:" in shown), f"{command}\n{err}"
        printed = [float(number) for number in NUMBER.findall(out + err)]
        for number in NUMBER.findall(shown):
            assert pytest.approx(float(number), rel=1e-3, abs=1e-9) in printed, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, cli):
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        else:
            run_console(block, cli)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring_examples(name):
    module = importlib.import_module(name)
    outcome = doctest.testmod(module, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert outcome.failed == 0


def test_every_public_name_exists():
    packages = [one.name for one in pkgutil.iter_modules(propriety.__path__) if one.ispkg]
    for package in [propriety, *(importlib.import_module(f"propriety.{x}") for x in packages)]:
        for name in getattr(package, "__all__", ()):
            assert getattr(package, name) is not None
