"""The ``propriety`` command: find the subcommand, run it, and turn failures into exit statuses."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NoReturn

import typer

from propriety._base.errors import EstimateError, InputError
from propriety._base.limits import thread_count
from propriety.cli import commands
from propriety.cli.command import complete, say

# Collecting Numba's objects on the way out would take a third of a second.
atexit.register(gc.freeze)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"propriety {version('propriety')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Proper scoring rules: judge forecasts, price decisions, and fit unnormalised models.

    Exit status: 0 done, 2 bad input, 3 no estimate exists or no convergence.
    """


def _application(argv: Sequence[str]) -> typer.Typer:
    """The application, holding only the command that was asked for, if one was."""
    settings: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": "markdown"}
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        **settings,
    )
    fit = typer.Typer(help="Fit a model by minimum score.", **settings)
    app.add_typer(fit, name="fit")
    every = [module.name.split("_") for module in pkgutil.iter_modules(commands.__path__)]
    for words in [words for words in every if words == list(argv[: len(words)])] or every:
        module = importlib.import_module(f"{commands.__name__}.{'_'.join(words)}")
        fits = words[0] == "fit"
        (fit if fits else app).command(words[-1])(complete(module.command))
    return app


def _stop(status: int, message: str) -> NoReturn:
    with contextlib.suppress(InputError):  # The disk that holds the log may be full too.
        say(message, sys.stderr)
    sys.exit(status)


class _Terminated(BaseException):
    """SIGTERM, as an exception, so that files being written are cleared away."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


@contextlib.contextmanager
def _terminable() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _warn(message: Warning | str, *where: Any, **more: Any) -> None:
    say(f"Warning: {message}", sys.stderr)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run the command line. Always ends in ``SystemExit``."""
    if argv is None:
        argv = sys.argv[1:]
        gc.set_threshold(100_000)  # Collecting while modules load takes a tenth of the start-up.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _terminable():
            if "polars" not in sys.modules:
                os.environ.setdefault("POLARS_MAX_THREADS", str(thread_count()))
            warnings.showwarning = _warn
            # Typer itself exits with 130 on Ctrl-C, and quietly when a pipe is closed.
            _application(argv)(list(argv), prog_name="propriety")
    except KeyboardInterrupt:
        sys.exit(130)
    except _Terminated:
        _stop(143, "Stopped by SIGTERM. No output file was left half written.")
    except InputError as error:
        _stop(2, f"Error: {error}")
    except EstimateError as error:
        _stop(3, f"Error: {error}")
    except MemoryError:
        _stop(2, "Error: The job needs more memory than is free.")
    except Exception as error:
        if os.environ.get("PROPRIETY_DEBUG"):
            raise
        _stop(
            1,
            f"Error: propriety failed unexpectedly ({type(error).__name__}: {error}). "
            "Set PROPRIETY_DEBUG=1 to see where.",
        )
    sys.exit(0)
