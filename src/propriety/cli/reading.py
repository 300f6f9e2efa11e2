"""The options for reading a table, which every command that takes one shares."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

import propriety as pr


def _reading(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Reading the table")


READING: dict[str, Any] = {
    "where": Annotated[
        list[str] | None,
        _reading("--where", "COL=VALUE", "Read only the rows with this value. May be repeated."),
    ],
    "na": Annotated[
        list[str] | None,
        _reading("--na", "[COL=]VALUE", "A code for missing values. May be repeated."),
    ],
    "not_na": Annotated[
        list[str] | None,
        _reading(
            "--not-na", "[COL=]VALUE", "A usual code for missing, such as NA, that is a label."
        ),
    ],
    "sheet": Annotated[
        str | None, _reading("--sheet", "NAME", "The Excel sheet: its name, or its number from 1.")
    ],
    "delimiter": Annotated[
        str | None, _reading("--delimiter", "CHAR", "What separates cells: , ; | tab or space.")
    ],
    "decimal": Annotated[str | None, _reading("--decimal", "CHAR", "The decimal mark: . or ,")],
    "dates": Annotated[
        str | None, _reading("--dates", "ORDER", "How to read 01/02/24: dmy, mdy or ymd.")
    ],
    "encoding": Annotated[
        str | None, _reading("--encoding", "NAME", "The text encoding, such as cp1252.")
    ],
    "skip": Annotated[int | None, _reading("--skip", "N", "How many lines come before the table.")],
    "header": Annotated[
        bool | None,
        _reading(" /--no-header", "", "No line names the columns: call them x0, x1, ..."),
    ],
    "header_rows": Annotated[
        int | None,
        _reading("--header-rows", "N", "How many rows are headings; the first has the names."),
    ],
    "totals": Annotated[
        str | None, _reading("--totals", "keep|drop", "What to do with rows that may be totals.")
    ],
}


@dataclass(frozen=True)
class TableOptions:
    """A parameter of this type gives a command all the options for reading a table.

    Attributes:
        options: Those that the user gave, as keywords for ``read_table`` and ``scan_tables``.
        on_cluster: Whether ``--scheduler`` was given.
    """

    options: dict[str, Any]
    on_cluster: bool = False

    def table(self, file: str, **more: Any) -> Any:
        """The file as a Table, or with ``--scheduler`` as Partitions of Tables."""
        if self.on_cluster:
            return pr.integrations.dask.read_table(file, **self.options | more)
        return pr.read_table(file, **self.options | more)
