"""HTML reports, each one file that loads nothing from outside."""
