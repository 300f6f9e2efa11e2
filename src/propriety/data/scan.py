"""Batches that can be read a second time."""

from collections.abc import Callable, Iterator

from propriety.data.table import Table


class Scan(Iterator[Table]):
    """The batches that ``read`` yields.

    Attributes:
        again: Gives the batches that are still to come, from a new reading. None once that is
            not all of them, or if the source is a pipe.
    """

    def __init__(self, read: Callable[[], Iterator[Table]], repeatable: bool) -> None:
        self._batches = read()
        self.again = read if repeatable else None

    def __next__(self) -> Table:
        self.again = None
        return next(self._batches)
