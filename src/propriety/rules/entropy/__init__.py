"""Rules as the gradient of a concave entropy."""
