"""Time propriety beside each installed peer, check that the answers agree, and print the ratios.

Every contender runs in a fresh process. Its time is the best of several calls, after one that
compiles and fills caches. The last table has each job beside its fastest alternative, worst first.
"""

import argparse
import fnmatch
import importlib
import json
import multiprocessing
import platform
import resource
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path

import table
from job import Job, MissingPeerError, Timed
from targets import TARGETS

from propriety._base.limits import thread_count
from propriety._base.result import Grid

# Calls are repeated until they have taken this many seconds. A peer's first call may be its only.
PATIENCE, QUICK_PATIENCE, SLOW_PEER = 10.0, 0.7, 4.0
PACKAGES = "numpy scipy numba polars scikit-learn statsmodels glum scoringrules scores"


def all_jobs() -> dict[str, Job]:
    modules = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("[!_]*.py"))
    return {
        job.name: job for name in modules for job in importlib.import_module(f"jobs.{name}").JOBS
    }


def measure(name, peer, scale, options):
    """In a process of its own: the answer, the seconds and the peak bytes."""
    job = all_jobs()[name]
    call = job.peers[peer]() if peer else job.ours(scale)

    def once():
        start = time.perf_counter()
        answer = call()
        spent = time.perf_counter() - start
        found = answer if isinstance(answer, Timed) else Timed(answer, spent)
        return found.answer, found.seconds, spent

    answer, best, first = once()
    patience, spent = QUICK_PATIENCE if options.quick else PATIENCE, 0.0
    # Compiling is nothing beside a minute's work.
    repeats = 0 if first > (max(SLOW_PEER, patience) if peer else 60) else options.repeats
    while repeats and spent < patience:
        _, seconds, more = once()
        best, spent, repeats = min(best, seconds), spent + more, repeats - 1
    peak = max(resource.getrusage(who).ru_maxrss for who in (0, resource.RUSAGE_CHILDREN))
    return answer, best, peak * (1 if sys.platform == "darwin" else 1024)


def isolated(*args):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *args).result()


def run(job, options):
    """What was measured of one job, in JSON's types."""
    found = {"job": job.name, "description": job.description, "peers": [], "not_run": {}}

    def attempt(peer=None, scale=1):
        who = peer or ("propriety" if scale == 1 else table.TENFOLD)
        try:
            answer, seconds, peak = isolated(job.name, peer, scale, options)
        except (ImportError, MissingPeerError) as error:
            found["not_run"][who] = str(error)
        except Exception:  # One broken job must not cost the others' figures.
            traceback.print_exc()
            found["not_run"][who], found["failed"] = "it failed", True
        else:
            return answer, {"contender": who, "seconds": seconds, "peak_bytes": peak}
        return None, None

    answer, found["ours"] = attempt()
    if found["ours"] and options.scaling and job.scales:
        found["tenfold"] = attempt(scale=10)[1]
    for peer in job.peers if found["ours"] and not options.alone else ():
        theirs, timing = attempt(peer)
        if timing:  # A contender with no answer only measures a limit of the machine.
            agrees = None if theirs is None else bool(job.agree(answer, theirs))
            found["peers"].append(timing | {"agrees": agrees})
    return found


def machine():
    installed = {one.name.lower(): one.version for one in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed]
    python = f"Python {platform.python_version()}"
    return ", ".join([platform.machine(), f"{thread_count()} threads", python, *versions])


def arguments(jobs):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", help=f"names or patterns, of {', '.join(jobs)}; by default not large")
    add("--repeats", type=int, default=15, help="the most calls after the first")
    add("--quick", action="store_true", help="stop repeating a call after under a second")
    add("--alone", action="store_true", help="leave the peers out")
    add("--scaling", action="store_true", help="also run each job at ten times its size")
    add("--markdown", type=Path, help="write the last table here, after each job")
    add("--json", type=Path, help="write every figure here, after each job")
    add("--resume", action="store_true", help="keep the jobs in --json, unless they are named")
    options = parser.parse_args()
    if unknown := [one for one in options.jobs if not fnmatch.filter(jobs, one)]:
        parser.error(f"no such job: {', '.join(unknown)}")
    if options.resume and not options.json:
        parser.error("--resume needs --json")
    return options


def main():
    jobs = all_jobs()
    options, where, done = arguments(jobs), machine(), {}
    if options.resume and options.json.exists():
        done = {one["job"]: one for one in json.loads(options.json.read_text())["jobs"]}
    if unknown := TARGETS.keys() - jobs.keys():
        sys.exit(f"These targets have no job: {', '.join(sorted(unknown))}.")
    named = dict.fromkeys(name for one in options.jobs for name in fnmatch.filter(jobs, one))
    usual = [name for name, job in jobs.items() if not job.large and name not in done]
    usual.sort(key=lambda name: name not in TARGETS)  # An interrupted run has those with targets.
    print(where)
    try:
        for name in named or usual:
            print(f"\n{name}: {jobs[name].description}", flush=True)
            done[name] = run(jobs[name], options)
            print(Grid(table.contenders(done[name])).text(), flush=True)
            if options.json:
                record = {"machine": where, "jobs": [*done.values()]}
                options.json.write_text(json.dumps(record, indent=1))
            if options.markdown:
                options.markdown.write_text(f"{where}\n\n{table.markdown(done.values())}\n")
    finally:
        print(f"\n{Grid(table.summary(done.values()), table.TITLE).text()}")
    if wrong := [name for name, one in done.items() if table.is_wrong(one)]:
        sys.exit(f"These failed, or their answers disagree: {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
