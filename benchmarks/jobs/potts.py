"""Potts models: the DHFR family against plmc, ratio matching, and large simulated alignments."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from job import Job, MissingPeerError, Timed

import propriety as pr
from propriety._base.limits import thread_count

MINIMUM = 169_020.6
PROTEIN = np.frombuffer(b"-ACDEFGHIKLMNPQRSTVWY", np.uint8)


def dhfr():
    path = Path(os.environ.get("PROPRIETY_DATA", ""), "fields", "DHFR.a2m")
    if not path.exists():
        raise MissingPeerError("fields/DHFR.a2m is not under PROPRIETY_DATA")
    return path


def process(*command):
    """Run a program, with None for its couplings file; gives what it printed, and the scores."""
    with tempfile.TemporaryDirectory() as folder:
        out, start = Path(folder, "couplings"), time.perf_counter()
        filled = [out if part is None else part for part in command]
        printed = subprocess.run(filled, check=True, capture_output=True).stdout
        seconds = time.perf_counter() - start
        return Timed((printed, np.loadtxt(out, usecols=5)), seconds)


def ours(scale):
    options = "--focus DYR_ECOLI --unknown drop --l2-fields 0.01 --l2-couplings 16 --json"
    command = sys.executable, "-m", "propriety", "fit", "potts", dhfr(), *options.split()
    return lambda: process(*command, "--couplings", None)


def plmc():
    if not shutil.which("plmc"):
        raise MissingPeerError("plmc is not on PATH")
    options = f"-f DYR_ECOLI -lh 0.01 -le 16 -m 100 -n {thread_count()}"
    return lambda: process("plmc", *options.split(), "-c", None, dhfr())


def agree(mine, theirs):
    """We are within 0.1% of the minimum, and score the pairs as plmc does."""
    near = json.loads(mine[0])["objective"] < 1.001 * MINIMUM
    return near and np.corrcoef(mine[1], theirs[1])[0, 1] > 0.99


def an_iteration(rule):
    """The difference between fits cut off after 16 and after 1, which leaves out their set-up."""
    rows = pr.read_alignment(dhfr(), focus="DYR_ECOLI")
    scores = pr.fit(pr.models.Potts(0.01, 16), rows, rule).pair_scores().ravel()

    def seconds(steps):
        start = time.perf_counter()
        with contextlib.suppress(pr.EstimateError):
            pr.fit(pr.models.Potts(0.01, 16, tolerance=1e-7, max_iterations=steps), rows, rule)
        return time.perf_counter() - start

    return lambda: Timed(scores, (seconds(16) - seconds(1)) / 15)


def family(rows, sites):
    """Each row copies an earlier one and redraws a quarter of its sites from their profiles."""
    rng = np.random.default_rng(0)
    profiles = rng.dirichlet(np.full(21, 0.3), sites)
    codes = np.column_stack([rng.choice(21, rows, p=p).astype(np.uint8) for p in profiles])
    for row in range(1, rows):
        np.copyto(codes[row], codes[rng.integers(row)], where=rng.random(sites) > 0.25)
    return [row.tobytes().decode() for row in PROTEIN[codes]]


def simulated(rows, sites):
    def set_up(scale):
        sequences = family(rows * scale, sites)
        return lambda: pr.fit(pr.models.Potts(), sequences).objective

    return set_up


def long_alignment(scale):
    """The whole command with default options, writing its pair scores and the fit."""
    sequences = family(8500, 1786)

    def run():
        with tempfile.TemporaryDirectory() as folder:
            rows, saved = Path(folder, "rows.fasta"), Path(folder, "fit.propriety")
            pr.io.write_fasta(sequences, rows)
            command = sys.executable, "-m", "propriety"
            fit = process(*command, "fit", "potts", rows, "--save", saved, "--couplings", None)
            (printed, scores), used = fit.answer, os.times()
            print(printed.decode(), f"CPU: {used.children_user + used.children_system:.0f} s")
            assert len(scores) == 1786 * 1785 // 2
            assert np.isfinite(scores).all()
            subprocess.run([*command, "mutations", saved], check=True)
        return Timed(None, fit.seconds)

    return run


def riboswitch(rule):
    rows = pr.read_alignment(dhfr().with_name("RF00167.fasta"))
    return lambda: pr.fit(pr.models.Potts(), rows, rule).pair_scores().ravel()


JOBS = [
    Job(
        "potts",
        "DHFR, 3,616 x 159, whole process, to within 0.1% of the minimum",
        ours,
        {"plmc, 100 iterations": plmc},
        agree,
    ),
    Job(
        "potts-brier",
        "DHFR by ratio matching, seconds an iteration",
        lambda scale: an_iteration(pr.rules.brier),
        {"our pseudo-likelihood": lambda: an_iteration(pr.rules.log)},
        lambda brier, log: np.corrcoef(brier, log)[0, 1] > 0.8,
    ),
    Job(
        "potts-spherical",
        "RF00167, 3,068 x 75, under the spherical rule",
        lambda scale: riboswitch("spherical"),
        {"our pseudo-likelihood": lambda: riboswitch("log")},
        lambda spherical, log: np.corrcoef(spherical, log)[0, 1] > 0.8,
    ),
    Job("potts-long", "a simulated 8,500 x 1,786, whole process", long_alignment, large=True),
    Job("potts-rows", "a simulated alignment, 4,000 x 150", simulated(4000, 150), scales=True),
    Job("potts-large", "a simulated alignment, 50,000 x 400", simulated(50_000, 400), large=True),
]
