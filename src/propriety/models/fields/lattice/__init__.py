"""Markov fields on one image or one graph of sites."""
