"""What every command does around its call to the library."""

import contextlib
import glob
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, get_args

import propriety as pr
from propriety._base.files import check_not_an_output, os_errors, planned_outputs
from propriety._base.result import printable
from propriety.cli import options
from propriety.cli.reading import READING


def say(text: str, stream: TextIO) -> None:
    """Print text, spelling out any control characters that a file put in it."""
    with os_errors("write", "the output"):
        print(printable(text, stream), file=stream, flush=True)


def complete(command: Callable[..., Any]) -> Callable[..., None]:
    """Give a command module's function the shared options, and have its result delivered."""
    own = inspect.signature(command, eval_str=True).parameters
    reads = [name for name, one in own.items() if one.annotation is options.TableOptions]
    shared = {"json": options.Json, "report": options.Report, "output": options.Output}
    shared["figure"] = options.Figure
    shared |= ({} if "save" in own else {"save": options.Save}) | (READING if reads else {})
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [one.replace(kind=keyword) for name, one in own.items() if name not in reads]
    parameters += [
        inspect.Parameter(name, keyword, annotation=kind, default=False if name == "json" else None)
        for name, kind in shared.items()
    ]
    outputs = [one.name for one in parameters if _is_output(one.annotation)]
    words = command.__module__.rpartition(".")[2].replace("_", " ")

    def run(**given: Any) -> None:
        written = {"--" + x.replace("_", "-"): given[x] for x in outputs if given[x] is not None}
        with planned_outputs(written):
            # Inputs are checked as they are read too, but a cluster's workers do not know the plan.
            arguments = [value for name, value in given.items() if name not in outputs]
            for path in _inputs(arguments) if written else ():
                check_not_an_output(path)
            work(given)

    def work(given: dict[str, Any]) -> None:
        if given["output"]:
            pr.io.result_format(given["output"])
        if given["figure"]:
            pr.report.figure_format(given["figure"])
        address = given.get("scheduler")
        chosen = {name: given[name] for name in READING if given.get(name) is not None}
        given |= dict.fromkeys(reads, options.TableOptions(chosen, on_cluster=bool(address)))
        with pr.integrations.dask.connect(address) if address else contextlib.nullcontext():
            result = command(**{name: given[name] for name in own})
            # A report may go back to the data, which the cluster holds.
            _deliver(result, given, f"propriety {words}: {Path(str(given[next(iter(own))])).name}")

    run.__doc__ = command.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _is_output(annotation: Any) -> bool:
    return any(getattr(x, "callback", None) is options.writable for x in get_args(annotation))


def _deliver(result: Any, given: Mapping[str, Any], title: str) -> None:
    # Files come first, so that a reader who closes the pipe early still gets them.
    if given["figure"]:
        pr.report.write_figure(result, given["figure"])
    if given.get("save"):
        pr.save(result.to_save(), given["save"])
    if given["output"]:
        pr.io.write_result(result, given["output"])
    if given["report"]:
        pr.report.write_html(result, given["report"], title)
    say(pr.io.to_json(result) if given["json"] else result.text(notes=False), sys.stdout)
    for note in result.notes:
        say(f"Note: {note}", sys.stderr)


def _inputs(value: object) -> Iterator[str]:
    """Every existing file that an argument names, so that no kind of input can be forgotten."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _inputs(item)
    elif isinstance(value, str | Path):
        text = str(value)
        yield from (
            [text] if text == "-" or os.path.exists(text) else glob.iglob(text, recursive=True)
        )
