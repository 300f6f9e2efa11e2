"""Whether to trust a forecaster."""
