from .heterogeneity import Heterogeneity as Heterogeneity
from .result import Estimate as Estimate
from .result import Population as Population
from .result import Size as Size
from .sizing import population_size as population_size
