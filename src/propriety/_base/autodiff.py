"""Users' JAX functions, compiled for batches and run in float64.

JAX computes in float32 unless told otherwise. Its switch for one thread is set around each call,
in whichever thread makes it, so the global configuration is never touched.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.threads import chunks
from propriety._base.types import Array, Floats

# Each shape is compiled anew, so batches are padded to one of two lengths.
_SHORT, _LONG = 512, 8192
_MOST_VALUES = 2**20


class Compiling:
    """An object that caches JAX's functions as ``_compiled``, and pickles without them."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


def float64() -> contextlib.AbstractContextManager[Any]:
    """A context in which users' functions compute in float64, should they use JAX."""
    jax = sys.modules.get("jax")
    return contextlib.nullcontext() if jax is None else jax.enable_x64(True)


def require_scalar(jax: Any, function: Callable[..., Any], what: str, *arguments: Any) -> None:
    """Refuse a function that JAX cannot trace, or that does not give one float64."""
    # JAX reads past the end of an array without complaint, so NumPy's arrays go first and raise
    # the IndexError. Whatever else they upset is the trace's to judge.
    try:
        with float64(), np.errstate(all="ignore"):
            jax.eval_shape(lambda: function(*arguments))
    except IndexError as error:
        raise InputError(f"{what} reads past the end of an array: {error}.") from error
    except (AttributeError, TypeError):
        pass
    try:
        with float64():
            value = jax.eval_shape(lambda *given: function(*given), *arguments)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"{what} cannot be differentiated by JAX. Write it with jax.numpy in place of NumPy, "
            f"and with jnp.where in place of if. JAX said: {str(error).splitlines()[0]}"
        ) from error
    if getattr(value, "shape", None) != ():
        found = f"shape {value.shape}" if hasattr(value, "shape") else f"a {type(value).__name__}"
        raise InputError(f"{what} has the wrong shape: it must give one number, but gave {found}.")
    if value.dtype != np.float64:
        raise InputError(f"{what} must compute in float64, but gave {value.dtype}.")


def batches(width: int, *arrays: Array) -> Iterator[tuple[int, list[Array]]]:
    """Cut arrays along their first axis into padded batches, each with its true length.

    ``width`` is how many values the computation holds for one row. Padding repeats the last row.
    """
    rows = len(arrays[0])
    length = max(1, min(_SHORT if rows <= 2 * _SHORT else _LONG, _MOST_VALUES // width))
    for part in chunks(rows, length):
        index = np.minimum(np.arange(part.start, part.start + length), rows - 1)
        yield part.stop - part.start, [array[index] for array in arrays]


def over_rows(function: Callable[..., Any], shape: tuple[int, ...], *arrays: Array) -> Floats:
    """Run a compiled function of batches over all rows; it gives ``shape`` for each."""
    parts = [np.empty((0, *shape))]
    with float64():
        for length, batch in batches(int(np.prod(shape)), *arrays):
            parts.append(np.asarray(function(*batch))[:length])
    return np.concatenate(parts)
