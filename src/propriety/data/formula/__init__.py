"""Model formulas, worked out by an interpreter so that a saved fit runs no code."""
