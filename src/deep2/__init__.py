"""Train and evaluate video polyp detectors."""
