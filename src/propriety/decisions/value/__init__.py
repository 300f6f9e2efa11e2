"""The value of experiments."""
