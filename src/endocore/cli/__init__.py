"""What both commands share: options and printing."""
