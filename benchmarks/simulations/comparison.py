"""The coverage of compare's 95% bands, where the truth is known.

Two models make the cases. In "gaussian" the Brier differences of two equally good forecasters are
exactly Gaussian, with the stated correlation. In "probit" it is the correlation of a latent signal,
the outcome's noise and each forecaster's error; the event has probability 0.3, and the second
forecaster is either as good as the first or, in "unequal", noisier and overconfident.
"""

import argparse
from functools import cache

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri
from scipy.stats import multivariate_normal

import propriety as pr
from propriety._base.result import Grid

CLUSTERS = 70
CUT = -ndtri(0.3) * np.sqrt(2)  # The event is that signal + noise exceeds this.
# A forecast is Φ(slope·(signal + spread·error) - shift). The first is calibrated.
CALIBRATED = {"spread": 0.5, "slope": 0.8 / np.sqrt(1.2), "shift": CUT / np.sqrt(1.2)}
OVERCONFIDENT = {"spread": 0.8, "slope": 1.0, "shift": 0.6}
SECOND = {"probit": CALIBRATED, "unequal": OVERCONFIDENT}
SETTINGS = [
    (kind, rho, n)
    for n in (1000, 200)
    for kind, rho in [("independent", 0), ("AR(1)", 0.5), ("AR(1)", 0.8), ("70 clusters", 0.5)]
]


def noise(rng, kind, rho, n):
    """Four standard normal series with this dependence, and the option that allows for it."""
    z = rng.standard_normal((4, n))
    if kind == "AR(1)":
        z[:, 1:] *= np.sqrt(1 - rho**2)
        return lfilter([1], [1, -rho], z), {"time": np.arange(n)}
    if kind == "independent":
        return z, {"independent": True}
    group = np.append(np.arange(CLUSTERS), rng.integers(CLUSTERS, size=n - CLUSTERS))
    shared = rng.standard_normal((4, CLUSTERS))[:, group]
    return np.sqrt(rho) * shared + np.sqrt(1 - rho) * z, {"cluster": group}


def cases(model, z):
    """The outcomes and the two forecasts."""
    if model == "gaussian":
        y = z[0] > 0
        return y, [np.abs(y - np.sqrt(0.25 + sign * 0.04 * z[1])) for sign in (1, -1)]
    makers = zip([CALIBRATED, SECOND[model]], z[2:], strict=True)
    forecasts = [ndtr(m["slope"] * (z[0] + m["spread"] * e) - m["shift"]) for m, e in makers]
    return z[0] + z[1] > CUT, forecasts


def expected_curve(q, spread, slope, shift):
    edge = (ndtri(q) + shift) / slope
    idle = ndtr(edge / np.hypot(1, spread))
    joint = multivariate_normal(cov=[[2, 1], [1, 1 + spread**2]])
    rightly_idle = joint.cdf(np.column_stack([np.full_like(q, CUT), edge]))
    return (1 - q) * (idle - rightly_idle) + q * (0.7 - rightly_idle)


@cache
def truth(model):
    """The expected difference of the curves on a fine grid."""
    q = np.linspace(1e-9, 1 - 1e-9, 4001)
    if model != "unequal":
        return q, 0 * q
    gap = expected_curve(q, **CALIBRATED) - expected_curve(q, **OVERCONFIDENT)
    return q, gap


def trial(model, setting, seed):
    """Whether the band holds the true curve."""
    z, option = noise(np.random.default_rng(seed), *setting)
    y, (a, b) = cases(model, z)
    found = pr.compare(y, {"a": a, "b": b}, seed=seed, **option)
    grid, gap = truth(model)
    q = np.concatenate([grid, a, b, np.nextafter(a, 0), np.nextafter(b, 0)])  # Every jump's sides.
    (lower, upper), true = found.band("a", "b")(q), np.interp(q, grid, gap)
    return ((lower <= true) & (true <= upper)).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    samples = parser.parse_args().samples
    rows = []
    for setting in SETTINGS:
        row = dict(zip(["cases", "ρ", "n"], setting, strict=True))
        for model in "gaussian", "probit", "unequal":
            held = [trial(model, setting, seed) for seed in range(samples)]
            row[model] = round(100 * np.mean(held), 1)
        rows.append(row)
    print(Grid(rows, f"Per cent of {samples} samples in which the band covers").text())


if __name__ == "__main__":
    main()
