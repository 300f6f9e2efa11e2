from .cases import Cases as Cases
from .tally import Tally as Tally
