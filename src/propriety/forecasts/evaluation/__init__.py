"""Mean scores and skill."""
