"""``propriety rule``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._base.result import Result

Name = Annotated[
    str, typer.Argument(metavar="RULE", help="A name or a TOML decision file, as for `--rule`.")
]


def command(rule: Name) -> Result:
    """A rule's losses, the decisions that it weighs, and its entropy.

    For a decision file it also says which action each forecast calls for. `--report` draws it.
    """
    return pr.io.read_rule(rule).describe()
