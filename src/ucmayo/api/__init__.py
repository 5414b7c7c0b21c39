"""What users call: each function joins a computation to its files and its report."""
