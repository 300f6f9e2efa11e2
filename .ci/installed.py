"""Install the package in a new environment outside the checkout, and run its main commands.

The environment has the Python that runs this script, and no extras unless they are named.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CANCER = "examples/breast_cancer_forecasts.csv --outcome malignant"
CAPTURES = "examples/netherlands.csv --frequency people"
# The lower bounds of these packages have no wheels for Python 3.13.
FIRST_FOR_3_13 = {
    "matplotlib": "3.9.2",
    "numpy": "2.1",
    "pandas": "2.2.3",
    "scipy": "1.14.1",
}
# A Parquet file whose dates are text, since dates and Parquet need the most of Polars.
DAYS = """import polars as pl
rows = [(f"{d} Jan 2024", d % 2, d / 40, 0.5) for d in range(1, 32)]
pl.DataFrame(rows, ["day", "y", "a", "b"], orient="row").write_parquet("days.parquet")"""
# Each command, and a figure that it must print.
COMMANDS = {
    "--help": "population",
    "fit ising --help": "--select",
    f"score {CANCER} --output scores.parquet": "0.0879",
    "compare days.parquet --outcome y --time day": "2024-01-31",
    f"compare {CANCER} --report report.html": "forest",
    f"calibration {CANCER} --figure figure.png": "naive_bayes",
    f"rank {CANCER} --save ranks": "0.0879",
    "fit ising examples/wine_high_low.csv --ordinal --select ebic": "2.119",
    "fit ising examples/wine_high_low.csv --columns alcohol,flavanoids,hue --save fit": "1.872",
    f"fit counts {CAPTURES} --formula 'captures ~ 1' --family geometric --lowest 1": "-1.8",
    "fit counts examples/wine_high_low.csv --formula 'hue ~ scale(ash) + C(alcohol)'": "C(alcohol)",
    "fit lattice examples/image.png": "1.409",
    "fit potts examples/hairpin.fasta --focus hairpin --plmc-model model": "3.04",
    "mutations model G1A": "-4.48",
    f"population {CAPTURES} --count captures": "9,274",
    "value examples/scans.toml": "ultrasound",
}


def lower_bounds(extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [x for extra in extras for x in project["optional-dependencies"][extra]]
    bounds = dict(re.match("(.+)>=([^,]+)", x).groups() for x in project["dependencies"] + wanted)
    bounds |= FIRST_FOR_3_13 if sys.version_info >= (3, 13) else {}
    return [f"{name}=={version}" for name, version in bounds.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", choices=["oldest", "newest"])
    parser.add_argument("--git", action="store_true", help="install HEAD from a git URL")
    parser.add_argument("--extra", action="append", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(f"{shlex.join(command)}\n{done.stdout}{done.stderr}")
            return done.stdout

        run(sys.executable, "-m", "venv", "env")
        pip, source = f"{folder}/env/bin/pip", f"git+{ROOT.as_uri()}"
        if not options.git:
            run(pip, "wheel", "--no-deps", str(ROOT))
            source = next(Path(folder).glob("*.whl")).as_uri()
        pins = lower_bounds(options.extra) if options.versions == "oldest" else []
        package = f"propriety[{','.join(options.extra)}] @ {source}" if options.extra else source
        run(pip, "install", "--no-compile", "--prefer-binary", package, *pins)
        shutil.copytree(ROOT / "examples", f"{folder}/examples")
        run(f"{folder}/env/bin/python", "-c", DAYS)
        for command, expected in COMMANDS.items():
            printed = run(f"{folder}/env/bin/propriety", *shlex.split(command))
            if expected not in printed:
                sys.exit(f"propriety {command} did not print {expected}:\n{printed}")
    print(f"{len(COMMANDS)} commands ran on the {options.versions} versions.")


if __name__ == "__main__":
    main()
