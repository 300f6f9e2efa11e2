import json
import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
# pytest -m hypothesis --hypothesis-profile thorough
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=600, derandomize=False
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of reference data sets, which are not distributed with the project."""
    folder = os.environ.get("PROPRIETY_DATA")
    if not folder:
        pytest.skip("PROPRIETY_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def reference(data):
    """Values from other programs: reference("forecasts"), reference("fields") and so on."""
    return lambda topic: json.loads((data / topic / "reference.json").read_text())


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; returns the exit status, output and error text."""
    from propriety.cli.app import main

    def run(*args):
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        return stopped.value.code or 0, *capsys.readouterr()

    return run
