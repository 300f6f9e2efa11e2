"""``propriety value``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._base.result import Result

File = Annotated[
    str, typer.Argument(metavar="FILE.toml", help="A prior, experiments, and a decision or rule.")
]
Rule = Annotated[
    str | None,
    typer.Option("--rule", metavar="RULE", help="A rule or decision file, in place of the file's."),
]


def command(file: File, rule: Rule = None) -> Result:
    """What each experiment is worth, net of its cost, and which is better in every decision."""
    return pr.decisions.rank_experiments(**pr.io.read_experiments(file, rule))
