"""Every result is saved whole: its text, JSON and plots are the same once it is loaded."""

import importlib
import inspect
import pkgutil

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import propriety as pr
from propriety._base.result import Result
from propriety.fitting.dependence import Dependence
from propriety.forecasts.inputs.forecast import Forecast
from propriety.io.saved_classes import CLASSES, TAGS

# Bases that have no instances of their own, and fits of the user's own code.
UNSAVED = {"Tested", "CountForecast", "Neighbours", "Fit", "CustomFit"}


def made_up(n):
    rng = np.random.default_rng(0)
    p, rate, row = rng.uniform(0.1, 0.9, n), rng.uniform(1, 3, n), np.arange(n)
    y = rng.binomial(1, p)
    return {
        "y": y,
        "p": p,
        "q": np.clip(p + rng.normal(0, 0.3, n), 0, 1),
        "u": rng.binomial(1, 0.3 + 0.4 * y),
        "v": rng.binomial(1, 0.5, n),
        "rate": rate,
        "count": rng.poisson(rate),
        "caught": 1 + rng.poisson(1.0, n),
        "build": np.array(["1.1", "1.10"])[row % 2],
        "site": [f"s{k % 15}" for k in row],
        "day": np.datetime64("2024-01-01") + row // 3,
    }


DATA, BOTH, LOG = made_up(150), ["p", "q"], pr.rules.log
COUNTS = ["poisson(rate)", "negative-binomial(rate,3)"]
THREE = np.random.default_rng(1).dirichlet([2, 2, 2], (2, 150))
ISING, REGRESSION = pr.models.Ising(["y", "u", "v"]), pr.models.Counts("count ~ rate")
SCANS = {"sharp": [[0.9, 0.1], [0.2, 0.8]], "blunt": [[0.6, 0.4], [0.4, 0.6]]}
PATH = nx.path_graph(7)


def on_data(function, *given, **options):
    return lambda: function(*given, data=DATA, **options)


RESULTS = {
    "evaluation": on_data(pr.evaluate, "y", BOTH, by="build", cluster="site", time="day"),
    "count evaluation": on_data(pr.evaluate, "count", COUNTS, "rps"),
    "comparison": on_data(pr.compare, "y", BOTH, LOG, by="build", cluster="site"),
    "serial comparison": on_data(pr.compare, "y", BOTH, time="day", cluster="site"),
    "count comparison": on_data(pr.compare, "count", COUNTS, "rps"),
    "SciPy comparison": lambda: pr.compare(
        DATA["count"], {"a": stats.binom(20, DATA["rate"] / 20), "b": stats.geom(0.3, loc=-1)}
    ),
    "three outcomes": lambda: pr.compare(
        DATA["y"] + DATA["u"], {"a": THREE[0], "b": pr.forecasts.logits(np.log(THREE[1]))}
    ),
    "sequential": on_data(pr.compare, "y", BOTH, sequential=True),
    "curve": on_data(pr.murphy, "y", "p"),
    "calibration": on_data(pr.calibration, "y", BOTH, by="build"),
    "count calibration": on_data(pr.calibration, "count", COUNTS[0]),
    "recalibration": on_data(pr.recalibrate, "y", "q"),
    "recalibrated": lambda: pr.recalibrate("y", "q", data=DATA).apply(DATA),
    "leaderboard": on_data(pr.rank, "y", BOTH, by="build"),
    "trust": on_data(pr.trust, "q", outcome="y"),
    "population": lambda: pr.population_size(captures=DATA["caught"]),
    "experiments": lambda: pr.decisions.rank_experiments([0.3, 0.7], SCANS, LOG),
    "blackwell": lambda: pr.decisions.blackwell(*SCANS.values()),
    "schedule": lambda: pr.decisions.elicit(pr.rules.brier),
    "description": lambda: pr.rules.beta(2, 3).describe(),
    "verdict": lambda: pr.check.proper(lambda x, p: -p[x]),
    "neighbourhoods": lambda: pr.check.neighbourhoods(LOG),
    "split": lambda: pr.local.split(LOG, PATH),
    "expansion": lambda: pr.local.expansion(pr.local.additive(LOG, PATH), PATH),
    "check": lambda: pr.fit(ISING, DATA).check(),
    "count check": lambda: pr.fit(REGRESSION, DATA).check(),
    "wald": lambda: pr.fit(REGRESSION, DATA).wald(["rate"]),
    "bootstrap": lambda: pr.bootstrap(ISING, DATA, resamples=5),
    "ranking": lambda: pr.fitting.compare_fits(
        {x: pr.fit(pr.models.Counts(f"count ~ {x}"), DATA) for x in ("rate", "1")}
    ),
    "efficiency": lambda: pr.models.asymptotic_efficiency(ISING, pr.fit(ISING, DATA).estimate),
    "groups": lambda: pr.models.compare_networks(ISING, DATA, by="build", permutations=5),
    "mutations": lambda: pr.fit(pr.models.Potts(), ["ACGU", "GCGU", "GUGA"]).mutation_effects(),
}


def drawn(result):
    """What each plot holds. Its SVG is not drawn, since laying out text takes most of the time."""
    found = []
    for picture in result.pictures():
        figure = Figure()
        picture.draw(figure.subplots())
        for each in figure.axes:
            found += [line.get_xydata() for line in each.lines]
            found += [path.vertices for x in each.collections for path in x.get_paths()]
            found += [np.asarray(x.get_offsets()) for x in each.collections]
            found += [np.asarray(image.get_array()) for image in each.images]
            found += [patch.get_verts() for patch in each.patches]
            found += [picture.caption, *(text.get_text() for text in each.texts)]
    return found


@pytest.fixture
def reloaded(tmp_path):
    def reload(value):
        pr.save(value, tmp_path / "saved")
        return pr.load(tmp_path / "saved")

    return reload


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}


def test_every_result_has_a_tag_and_every_tag_a_class():
    for module in pkgutil.walk_packages(pr.__path__, "propriety."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    kinds = descendants(Result) | descendants(Forecast) | descendants(Dependence)
    wanted = (x for x in kinds if not inspect.isabstract(x) and x.__name__ not in UNSAVED)
    places = {f"{kind.__module__}.{kind.__qualname__}" for kind in wanted}
    assert {place for place in places if place.startswith("propriety.")} - set(TAGS) == set()
    assert set(TAGS.values()) == set(CLASSES)
    for place in TAGS:
        assert inspect.isclass(pkgutil.resolve_name(place))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_comes_back_whole(name, reloaded):
    back = reloaded(result := RESULTS[name]())
    assert type(back) is type(result)
    assert back.text() == result.text()
    assert pr.io.to_json(back) == pr.io.to_json(result)
    np.testing.assert_equal(drawn(back), drawn(result))
    assert reloaded(result).text() == result.text()  # Now that it has cached what it showed.


@pytest.mark.parametrize("batches", [0, 1, 2])
def test_an_accumulator_goes_on_where_it_stopped(batches, reloaded):
    def fed(running):
        return running.update("y", BOTH, "rate", data=DATA, by="build", cluster="site")

    running = pr.Accumulator()
    for _ in range(batches):
        fed(running)
    assert pr.io.to_json(fed(reloaded(running)).result()) == pr.io.to_json(fed(running).result())


def test_a_comparisons_cases_are_written_once(tmp_path):
    forecasts = {str(k): DATA["p"] ** k for k in range(1, 7)}
    pr.save(pr.compare(DATA["y"], forecasts), tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes().count(forecasts["2"].tobytes()) == 1


@pytest.mark.parametrize("model", [ISING, REGRESSION])
def test_a_saved_fit_holds_no_rows(model, tmp_path):
    """A count fit keeps up to 1,000 fitted values for its plot, and nothing else grows."""
    sizes = []
    for data in (made_up(1500), made_up(6000)):
        pr.save(pr.fit(model, data, cluster="site"), tmp_path / "fit")
        sizes.append(len(content := (tmp_path / "fit").read_bytes()))
        assert b"s14" not in content
        assert not any(value.tobytes() in content for value in data["rate"][:200])
    assert sizes[1] < sizes[0] + 500


def test_a_command_saves_its_result(cli, examples, tmp_path):
    file, saved = examples / "breast_cancer_forecasts.csv", tmp_path / "saved"
    status, printed, _ = cli("score", file, "--outcome", "malignant", "--json", "--save", saved)
    assert (status, printed.strip()) == (0, pr.io.to_json(pr.load(saved)).strip())
