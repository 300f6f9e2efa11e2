"""The structure of local rules."""
