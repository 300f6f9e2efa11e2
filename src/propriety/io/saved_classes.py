"""The tags of the saved format, and the class that each stands for today.

A file spells a class by its tag, and tags never change, so a class may be moved or renamed by
editing its line here. Loading builds only these classes.
"""

CLASSES = {
    "Beta": "rules.binary.Beta",
    "Boosting": "rules.binary.Boosting",
    "Power": "rules.binary.Power",
    "Threshold": "rules.binary.Threshold",
    "Brier": "rules.categorical.Brier",
    "Log": "rules.categorical.Log",
    "RankedProbability": "rules.categorical.RankedProbability",
    "Spherical": "rules.categorical.Spherical",
    "Euclidean": "rules.events.Euclidean",
    "Miss": "rules.events.Miss",
    "OverEvents": "rules.events.OverEvents",
    "Named": "rules.naming.Named",
    "NamedBinary": "rules.naming.NamedBinary",
    "BinarySum": "rules.sums.BinarySum",
    "Sum": "rules.sums.Sum",
    "BinaryDecision": "rules.tables.BinaryDecision",
    "Decision": "rules.tables.Decision",
    "Atoms": "rules.thresholds.Atoms",
    "Between": "rules.thresholds.Between",
    "Density": "rules.thresholds.Density",
    "Recalibration": "forecasts.calibration.Recalibration",
    "Bootstrap": "fitting.resampling.Bootstrap",
    "PairRule": "local.pair_rule.PairRule",
    "Design": "models.counts.design.Design",
    "Counts": "models.counts.model.Counts",
    "CountLayout": "models.counts.reading.CountLayout",
    "CountFit": "models.counts.result.CountFit",
    "Lattice": "models.lattice.model.Lattice",
    "LatticeFit": "models.lattice.result.LatticeFit",
    "Selection": "models.networks.lasso.Selection",
    "CategoricalNetwork": "models.networks.model.CategoricalNetwork",
    "Ising": "models.networks.model.Ising",
    "NetworkFit": "models.networks.result.NetworkFit",
    "Alignment": "models.potts.alignment.Alignment",
    "PottsField": "models.potts.field.PottsField",
    "Layout": "models.potts.layout.Layout",
    "Potts": "models.potts.model.Potts",
    "PottsFit": "models.potts.result.PottsFit",
}
TAGS = {f"propriety.{place}": tag for tag, place in CLASSES.items()}
