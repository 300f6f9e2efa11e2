"""The classes that a saved file may hold.

Their names and fields are the file format. A class may move between modules, and may gain a field
with a default; any other change needs a new format version and a migration.
"""

_CLASSES = {
    "rules.binary": "Beta Boosting Power Threshold",
    "rules.categorical": "Brier Log RankedProbability Spherical",
    "rules.events": "Euclidean Miss OverEvents",
    "rules.naming": "Named NamedBinary",
    "rules.sums": "BinarySum Sum",
    "rules.tables": "BinaryDecision Decision",
    "rules.thresholds": "Atoms Between Density",
    "forecasts.calibration": "Recalibration",
    "fitting.resampling": "Bootstrap",
    "local.pair_rule": "PairRule",
    "models.counts.design": "Design",
    "models.counts.model": "Counts",
    "models.counts.reading": "CountLayout",
    "models.counts.result": "CountFit",
    "models.lattice.model": "Lattice",
    "models.lattice.result": "LatticeFit",
    "models.networks.lasso": "Selection",
    "models.networks.model": "CategoricalNetwork Ising",
    "models.networks.result": "NetworkFit",
    "models.potts.alignment": "Alignment",
    "models.potts.field": "PottsField",
    "models.potts.layout": "Layout",
    "models.potts.model": "Potts",
    "models.potts.result": "PottsFit",
}
MODULES = {name: module for module, names in _CLASSES.items() for name in names.split()}
