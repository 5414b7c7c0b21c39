"""What users call. Each function joins a computation to its report."""
