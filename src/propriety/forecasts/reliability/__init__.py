"""Calibration and recalibration."""
