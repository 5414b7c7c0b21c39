"""Scores held against readers: agreement, calibration and ablations."""
