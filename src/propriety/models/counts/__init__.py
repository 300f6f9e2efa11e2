"""Regression for counts, fitted on the ratios of successive probabilities."""
