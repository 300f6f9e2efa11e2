from .cases import Cases as Cases
from .tally import Tally as Tally
from .curve import MurphyCurve as MurphyCurve
from .curve import murphy as murphy
