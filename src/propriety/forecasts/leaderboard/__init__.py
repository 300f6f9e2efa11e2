"""Leaderboards of forecasters who answered different cases."""
