from .networks.model import Ising as Ising
