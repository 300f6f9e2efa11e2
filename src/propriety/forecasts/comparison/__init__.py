"""Tests of whether one forecaster beats another."""
