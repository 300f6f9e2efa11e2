"""Potts models of sequence alignments."""
