"""Models that users write themselves: sufficient statistics in NumPy, or log-weights in JAX."""
