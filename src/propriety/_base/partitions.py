"""Data in pieces. A score is a sum over cases, so it can be summed wherever the pieces are."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from propriety._base.errors import ProprietyError, require
from propriety._base.threads import parallel_map

T = TypeVar("T")
R = TypeVar("R")


class Partitions(ABC, Generic[T]):
    """Pieces of a data set, held here or on Dask workers. Functions and results must pickle."""

    @abstractmethod
    def map(self, function: Callable[..., R], *args: Any) -> "Partitions[R]":
        """Keep ``function(piece, *args)`` where each piece is."""

    @abstractmethod
    def collect(self, function: Callable[..., R], *args: Any) -> list[R]:
        """Bring ``function(piece, *args)`` back from each piece, in order."""

    def sum(self, function: Callable[..., R], *args: Any) -> R:
        """Add up ``function(piece, *args)`` in the pieces' order, so that sums are repeatable."""
        return functools.reduce(operator.add, self.collect(function, *args))


class InMemory(Partitions[T]):
    """Pieces in this process, worked on by the thread pool."""

    def __init__(self, pieces: Iterable[T]) -> None:
        self.pieces = list(pieces)

    def map(self, function: Callable[..., R], *args: Any) -> "InMemory[R]":
        return InMemory(self.collect(function, *args))

    def collect(self, function: Callable[..., R], *args: Any) -> list[R]:
        return parallel_map(lambda piece: function(piece, *args), self.pieces)


class OnWorkers(Partitions[T]):
    """Pieces as Dask delayed objects, run by the current client.

    The scheduler keeps the recipe of each piece, so one lost with its worker is made again.
    """

    def __init__(self, pieces: Iterable[Any]) -> None:
        self.pieces = list(pieces)

    def map(self, function: Callable[..., R], *args: Any) -> "OnWorkers[R]":
        return OnWorkers(_dask().persist(*self._tasks(function, args)))

    def collect(self, function: Callable[..., R], *args: Any) -> list[R]:
        answers = list(_dask().compute(*self._tasks(function, args)))
        for answer in answers:
            if isinstance(answer, ProprietyError):
                raise answer
        return answers

    def _tasks(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        # One opaque task holds the call, so it is sent once and Dask does not look inside it.
        delayed = _dask().delayed
        call = delayed(_Call(function, args), traverse=False)
        return [delayed(operator.call)(call, piece) for piece in self.pieces]


class _Call:
    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __call__(self, piece: Any) -> Any:
        # Our errors travel as values: a worker would log a traceback for each that it saw raised.
        try:
            return piece if isinstance(piece, ProprietyError) else self.function(piece, *self.args)
        except ProprietyError as error:
            return error


def _dask() -> Any:
    return require("dask", "dask", "Working on a Dask collection")


def is_dask(data: object) -> bool:
    """Whether this is a Dask collection, without importing Dask."""
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")


def partition(data: Any) -> Partitions[Any]:
    """The row partitions of a Dask data frame or array; anything else is a single piece."""
    if isinstance(data, Partitions):
        return data
    if not is_dask(data):
        return InMemory([data])
    if hasattr(data, "chunks"):
        return OnWorkers(data.rechunk(dict.fromkeys(range(1, data.ndim), -1)).to_delayed().ravel())
    return OnWorkers(data.to_delayed())
