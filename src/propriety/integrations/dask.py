"""Files on a Dask cluster. Dask collections need nothing from here: pass them as data."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from propriety._base.errors import InputError, require
from propriety._base.files import PathLike
from propriety._base.partitions import OnWorkers
from propriety.data.read import tables
from propriety.data.read.options import ReadOptions, Selection
from propriety.data.table import Table

_PATIENCE = 10  # Seconds to wait for the scheduler, and again for its first worker.


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """Make a client of the scheduler at ``address`` the current one, for this block."""
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address} has no workers.") from None
        yield client


def read_table(path: PathLike, **reading: Any) -> OnWorkers[Table]:
    """A partition for each file that a pattern matches, read by the current client's workers.

    Workers must see the files at the same absolute paths, and each file must fit in a worker's
    memory. The options are those of ``pr.read_table``.
    """
    if os.fspath(path) == "-":
        raise InputError("Workers cannot read standard input. Give a file or a pattern.")
    files = OnWorkers[str](os.path.abspath(file) for file in tables.table_files(path))
    return files.map(_read, reading)


def _read(file: str, reading: dict[str, Any]) -> Table:
    # One file may have no row that ``where`` selects, which ``read_table`` would refuse.
    options = ReadOptions(**reading)
    (table,) = tables.file_tables(file, None, options, True, Selection(options.where))
    table.name_file(file)
    return table
