from . import dask as dask
from .boosted import BoostedClassifier as BoostedClassifier
from .boosters import Objective as Objective
from .boosters import objective as objective
from .network import NetworkEstimator as NetworkEstimator
from .recalibrator import Recalibrator as Recalibrator
from .scorers import Scorer as Scorer
from .scorers import scorer as scorer
