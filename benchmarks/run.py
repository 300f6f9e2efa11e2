"""Run propriety beside each installed peer, check that the answers agree, and print the ratios.

Every contender runs in a fresh process. It is called once to compile and fill caches, and its
time is the best of the repeats; a call that takes over ten seconds is not repeated.
"""

import argparse
import importlib
import multiprocessing
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path

from job import Job, MissingPeerError, Timed

from propriety._base.result import Grid
from propriety._base.threads import thread_count

SLOW = 10.0
PACKAGES = "numpy scipy numba polars scikit-learn statsmodels scoringrules scores model-diagnostics"


def all_jobs() -> dict[str, Job]:
    modules = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("[!_]*.py"))
    return {
        job.name: job for name in modules for job in importlib.import_module(f"jobs.{name}").JOBS
    }


def measure(name, peer, scale, repeats):
    """In a process of its own: the answer, the seconds and the peak bytes."""
    job = all_jobs()[name]
    call = job.peers[peer]() if peer else job.ours(scale)
    times = []
    while len(times) <= repeats and min(times, default=0) < SLOW:
        start = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - start
        if isinstance(answer, Timed):
            answer, seconds = answer.answer, answer.seconds
        times.append(seconds)
    peak = max(resource.getrusage(who).ru_maxrss for who in (0, resource.RUSAGE_CHILDREN))
    return answer, min(times), peak * (1 if sys.platform == "darwin" else 1024)


def isolated(*args):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *args).result()


def compare(job, options):
    """A row for each contender."""

    def row(who, seconds, peak, agrees=None):
        return {
            "contender": who,
            "seconds": float(f"{seconds:.3g}"),
            "times ours": float(f"{seconds / ours:.3g}"),
            "peak MB": round(peak / 1e6),
            "agrees": agrees,
        }

    answer, ours, peak = isolated(job.name, None, 1, options.repeats)
    yield row("propriety", ours, peak)
    if options.scaling and job.scales:
        yield row(
            "propriety, 10 times the rows", *isolated(job.name, None, 10, options.repeats)[1:]
        )
    for peer in () if options.alone else job.peers:
        try:
            theirs, seconds, peak = isolated(job.name, peer, 1, options.repeats)
        except (ImportError, MissingPeerError) as error:
            yield {"contender": f"{peer} (not run: {error})"}
        else:
            yield row(peer, seconds, peak, bool(job.agree(answer, theirs)))


def main():
    jobs = all_jobs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(jobs)}; by default all but large")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--scaling", action="store_true", help="also run ten times the rows")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(jobs):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")

    installed = {
        one.name.lower().replace("_", "-"): one.version for one in metadata.distributions()
    }
    versions = [f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed]
    print(f"{platform.machine()}, {thread_count()} threads, Python {platform.python_version()}")
    print(", ".join(versions))
    agreed = True
    for name in options.jobs or [name for name, job in jobs.items() if not job.large]:
        print(f"\n{name}: {jobs[name].description}", flush=True)
        try:
            rows = list(compare(jobs[name], options))
        except MissingPeerError as error:
            print(f"not run: {error}")
            continue
        print(Grid(rows).text(), flush=True)
        agreed &= all(row.get("agrees") is not False for row in rows)
    sys.exit(0 if agreed else "Some answers disagree.")


if __name__ == "__main__":
    main()
