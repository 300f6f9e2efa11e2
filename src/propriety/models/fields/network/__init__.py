"""Pairwise Markov networks on the columns of a table."""
