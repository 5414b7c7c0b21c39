"""From a config's sources to batches."""
