"""Pages, figures and terminal tables for results.

A section of the evaluation report is a file in `templates/evaluation`, whose name gives its place.
"""
