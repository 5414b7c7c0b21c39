"""Training, cross-validation and learning curves for the two frame classifiers."""
