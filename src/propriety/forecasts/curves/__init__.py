"""Murphy curves: the loss at every decision threshold."""
