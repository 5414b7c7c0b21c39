"""Figures from stored boxes and the truth. Nothing here needs torch or writes a file."""
