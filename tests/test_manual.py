"""The examples in the manual and in docstrings run, and give the results that they show.

They run in a folder with a copy of ``examples/``. A page shows a result in one of three ways:

- below a command, in a ``console`` block;
- in a ``text`` block straight after a ``python`` block, as what that block prints;
- in a comment on an expression, if one of the comment's first two words is a figure.

A page may leave out any part of a result. What it shows must be there, in the same order.
"""

import ast
import contextlib
import doctest
import importlib
import io
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from matplotlib import pyplot

import propriety

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(
    r"^```(python|console)\n(.*?)^```(?:\s+```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)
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
NUMBER = re.compile(r"(?<!\w)-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
FIGURE = re.compile(rf"{NUMBER.pattern}|\b(?:True|False|None|nan)\b")
WORD = re.compile(rf"{NUMBER.pattern}|[^\W\d]\w*")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, examples):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    yield
    pyplot.close("all")


def agrees(shown, given):
    """Words and whole numbers must be equal; a decimal may be rounded, or off by 0.1%."""
    if not (NUMBER.fullmatch(shown) and NUMBER.fullmatch(given)):
        return shown == given
    exponent = Decimal(shown).as_tuple().exponent
    if exponent == 0:
        return float(shown) == float(given)
    return float(given) == pytest.approx(float(shown), rel=1e-3, abs=0.501 * 10.0**exponent)


def stale(shown, given, pattern=WORD):
    """A complaint about the first word or figure shown that the code does not give, if any."""
    remaining = iter(pattern.findall(given))
    for word in pattern.findall(shown):
        if not any(agrees(word, other) for other in remaining):
            yield f"The page shows {word!r} in:\n{shown}\nBut the code gives:\n{given}"
            return


def run_python(block, shown, namespace):
    """Run a statement at a time, so that each comment is held against its own line's result."""
    lines, printed = block.splitlines(), ""
    for statement in ast.parse(block).body:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            if isinstance(statement, ast.Expr):
                value = eval(compile(ast.Expression(statement.value), "page", "eval"), namespace)
            else:
                exec(compile(ast.Module([statement], []), "page", "exec"), namespace)
        printed += out.getvalue()
        comment = lines[statement.end_lineno - 1].partition("  # ")[2]
        if isinstance(statement, ast.Expr) and FIGURE.search(" ".join(comment.split()[:2])):
            yield from stale(comment, out.getvalue() or repr(value), FIGURE)
    yield from stale(shown, printed)


def run_console(block, cli):
    for session in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, shown = session.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        if program == "propriety":
            status, out, err = cli(*arguments)
        else:
            done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
            status, out, err = done.returncode, done.stdout, done.stderr
        assert (status != 0) == ("Error:" in shown), f"{command}\n{err}"
        yield from stale(shown, out + err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_gives_the_results_that_it_shows(page, cli):
    namespace, complaints = {"__name__": "__main__"}, []
    for language, block, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            complaints += run_python(block, shown, namespace)
        else:
            complaints += run_console(block, cli)
    if complaints:
        pytest.fail("\n\n".join(complaints), pytrace=False)


@pytest.mark.parametrize(
    ("block", "shown", "is_stale"),
    [
        ("2 / 3  # 0.667", "", False),
        ("2 / 3  # 0.68", "", True),
        ("2 / 3  # 1", "", True),
        ("2 / 3  # It is less than 0.9.", "", False),
        ("1e-30 / 3  # 3.4e-31", "", True),
        ("0.1, 0.2  # 0.2 and 0.1", "", True),
        ("print(1 > 2)  # True", "", True),
        ("print('a leads by', 1 / 8)", "a leads ... 0.125", False),
        ("print('a leads by', 1 / 8)", "b leads by 0.125", True),
        ("print('a leads by', 1 / 8)", "a leads by -0.125", True),
    ],
)
def test_a_stale_result_is_found(block, shown, is_stale):
    assert bool(list(run_python(block, shown, {}))) == is_stale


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
