"""Spaces of outcomes, and the cliques that hold each point."""
