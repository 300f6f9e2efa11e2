"""Mean scores in one pass over the cases."""
