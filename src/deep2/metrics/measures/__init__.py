"""The figures themselves. A new one is a function here, which `summary` calls."""
