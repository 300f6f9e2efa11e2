"""Limits on cores and memory, a damaged cache, a full disk, narrow encodings and SIGTERM."""

import io
import os
import signal
import subprocess
import sys

import pytest

import propriety as pr
from propriety._base import limits

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's devices or limits.")
GB = 10**9
VERSION_2 = {
    "cgroup": "0::/job/step",
    "job/cpu.max": "50000 100000",
    "job/memory.max": GB,
    "job/memory.current": GB // 2,
    "job/memory.stat": f"anon 5\nactive_file 0\ninactive_file {GB // 4}",
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
}
VERSION_1 = {
    "cgroup": "4:memory:/docker/hidden\n2:cpu,cpuacct:/",
    "cpu,cpuacct/cpu.cfs_quota_us": 100000,
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
    "memory/memory.limit_in_bytes": GB,
    "memory/memory.usage_in_bytes": GB // 2,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {GB // 4}",
}


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, *map(str, arguments)], timeout=200, **options)


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_control_groups_bound_threads_and_memory(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_quota", limits._quota.__wrapped__)
    monkeypatch.delenv("PROPRIETY_THREADS", raising=False)
    assert (limits.thread_count(), limits.free_memory()) == (1, 0.75 * GB)


def test_our_own_setting_outranks_openmps(monkeypatch):
    monkeypatch.delenv("PROPRIETY_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert limits.thread_count() == 1
    monkeypatch.setenv("PROPRIETY_THREADS", "3")
    assert limits.thread_count() == 3


@LINUX
def test_a_job_past_ulimit_is_refused_before_it_starts():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)\n"
        "import numpy as np, propriety as pr\n"
        "pr.fit(pr.models.Ising(), np.random.default_rng(0).integers(2, size=(3000, 180)))"
    )
    error = python("-c", code, env=os.environ | {"OMP_NUM_THREADS": "1"}).stderr
    assert "InputError" in error.splitlines()[-1]
    assert "GB of memory" in error


def test_a_damaged_or_full_cache_costs_only_a_compilation(tmp_path):
    (tmp_path / "job.py").write_text(
        "import resource, signal, sys\n"
        "from propriety._base.jit import kernel\n"
        "if sys.argv[1:]:\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))\n"
        "def double(x):\n    return 2 * x\n"
        "double = kernel(double)\n"
        "print(double(4), sum(double.stats.cache_hits.values()))"
    )
    job = tmp_path / "job.py"
    assert python(job, "full").stdout == "8 0\n"
    assert python(job).stdout == "8 0\n"
    for file in tmp_path.glob("__pycache__/*.nb[ic]"):
        file.write_bytes(file.read_bytes()[:40])
    assert [python(job).stdout for _ in range(2)] == ["8 0\n", "8 1\n"]


def test_a_result_prints_on_a_narrow_stream_with_its_controls_spelt_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(pr.evaluate([0, 1], {"θ\x1b[2Jé": [0.2, 0.7]}), flush=True)
    assert r"\u03b8\x1b[2Jé" in sys.stdout.buffer.getvalue().decode("cp1252")


@LINUX
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_is_named_and_leaves_nothing(name, examples, tmp_path):
    code = (
        "import resource; from propriety.cli.app import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); main()"
    )
    score = "score", examples / "breast_cancer_forecasts.csv", "--outcome", "malignant"
    done = python("-B", "-c", code, *score, "--output", name, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert f"Cannot write {name}" in done.stderr


@LINUX
def test_a_full_standard_output_is_named():
    with open("/dev/full", "w") as full:
        done = python("-m", "propriety", "rule", "brier", stdout=full)
    assert done.returncode == 2
    assert done.stderr == "Error: Cannot write the output: No space left on device.\n"


def test_sigterm_is_named_and_leaves_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("propriety.io.results._columns", lambda _: signal.raise_signal(15))
    status, _, error = cli("rule", "brier", "--output", tmp_path / "out.csv")
    assert (status, list(tmp_path.iterdir())) == (143, [])
    assert "SIGTERM" in error
