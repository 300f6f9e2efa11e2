"""Markov random fields: networks, alignments and lattices."""
