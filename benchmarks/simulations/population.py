"""How population estimates and their 95% intervals fare. Name some tables, or none for all."""

import sys

import numpy as np

import propriety as pr
from propriety._base.result import Grid

SIZE, POPULATIONS = 1000, 1000


def share(flags):
    return f"{100 * np.mean(flags):.1f}"


def coverage(estimates, truth=SIZE):
    """Among the populations that gave an estimate, with the median size."""
    found = [x for x in estimates if x.size is not None]
    covered = share([x.lower <= truth <= x.upper for x in found])
    return f"{covered} ({np.median([x.size for x in found]):.0f})"


def sized(captures, **options):
    return pr.population_size(captures=captures[captures > 0], **options)


def counts():
    methods = ("ml", "chao", "one-inflated-poisson", "one-inflated-geometric")
    kinds = [("equal", 0, 0), ("gamma 5", 5, 0), ("gamma 1", 1, 0), ("inflated", 0, 0.2)]
    cases = [(*kind, mean) for kind in kinds for mean in (0.5, 1, 2)]
    for seed, (name, shape, shy, mean) in enumerate([*cases, ("gamma 1, inflated", 1, 0.2, 1)]):
        rng, size = np.random.default_rng(seed), (POPULATIONS, SIZE)
        y = rng.poisson(rng.gamma(shape, mean / shape, size) if shape else mean, size)
        found = [sized(x) for x in np.where(rng.random(size) < shy, np.minimum(y, 1), y)]
        limits = np.array([x.at_least for x in found], float)
        yield {
            "captures": name,
            "mean": mean,
            **{method: coverage([x[method] for x in found]) for method in methods},
            "lead": coverage([x.lead for x in found]),
            "both readings": share(np.isfinite(limits)),
            "at_least too high": share(limits > SIZE),
        }


def designs():
    rng, every = np.random.default_rng(0), range(POPULATIONS)

    def row(name, found, method, truth=SIZE):
        own, lead = [x[method] for x in found], [x.lead for x in found]
        figures = {"own": coverage(own, truth), "lead": coverage(lead, truth)}
        return {"design": name, "method": method, **figures}

    for size in (100, 30):
        found = [sized(rng.binomial(5, 0.3, size), occasions=5) for _ in every]
        yield row(f"{size} units, 5 occasions, chance 0.3", found, "ml", size)

    def listed():
        on = rng.random((3, 300)) < [[0.3], [0.2], [0.25]]
        on[1] |= on[0] & (rng.random(300) < 0.3)
        data = dict(zip("abc", on[:, on.any(axis=0)], strict=True))
        return pr.population_size(data=data, lists="a,b,c", interactions="a:b")

    yield row(
        "300 units, 3 lists, 2 dependent", [listed() for _ in every[:400]], "interactions", 300
    )

    def mistyped():
        y = rng.poisson(2, SIZE)
        slips = rng.binomial(y, 0.1)
        return sized(np.append(y - slips, np.ones(slips.sum(), int)), mistyped=True)

    yield row("a tenth of ids mistyped", [mistyped() for _ in every], "one-inflated-poisson")

    def households():
        home = np.repeat(np.arange(SIZE // 4), 4)
        y = rng.poisson(0.7, SIZE // 4)[home] + rng.poisson(0.3, SIZE)
        return sized(y, cluster=home[y > 0])

    yield row("households of 4", [households() for _ in every[:400]], "ml")

    def strata():
        y = rng.poisson(1, (200, 100))
        return sized(y, by=np.nonzero(y)[0])

    yield row("200 strata of 100, the total", [strata() for _ in every[:200]], "ml", 20_000)


for table in (counts, designs):
    if table.__name__ in sys.argv or len(sys.argv) == 1:
        print(Grid(list(table()), "Coverage in per cent (median size)").text())
