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
    "BinarySum": "rules.base.BinarySum",
    "Sum": "rules.base.Sum",
    "BinaryDecision": "rules.decision.BinaryDecision",
    "Decision": "rules.decision.Decision",
    "Atoms": "rules.measure.thresholds.Atoms",
    "Between": "rules.measure.thresholds.Between",
    "Density": "rules.measure.thresholds.Density",
    "Recalibration": "forecasts.reliability.recalibration.Recalibration",
    "Bootstrap": "fitting.resample.Bootstrap",
    "PairRule": "local.pair_rule.PairRule",
    "Design": "data.formula.design.Design",
    "Counts": "models.counts.model.Counts",
    "CountLayout": "models.counts.reading.CountLayout",
    "CountFit": "models.counts.result.CountFit",
    "Lattice": "models.fields.lattice.model.Lattice",
    "LatticeFit": "models.fields.lattice.result.LatticeFit",
    "Selection": "models.fields.network.lasso.Selection",
    "CategoricalNetwork": "models.fields.network.model.CategoricalNetwork",
    "Ising": "models.fields.network.model.Ising",
    "NetworkFit": "models.fields.network.result.NetworkFit",
    "Alignment": "models.fields.potts.alignment.Alignment",
    "PottsField": "models.fields.potts.field.PottsField",
    "Layout": "models.fields.potts.layout.PottsLayout",
    "Potts": "models.fields.potts.model.Potts",
    "PottsFit": "models.fields.potts.result.PottsFit",
}
TAGS = {f"propriety.{place}": tag for tag, place in CLASSES.items()}
