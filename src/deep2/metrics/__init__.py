"""Figures from stored boxes and the truth. Nothing here needs torch or writes a file.

A metric is a function in `event_metrics`, `frame_metrics` or `box_metrics`, which `summary` calls.
The other modules hold what those are computed from.
"""
