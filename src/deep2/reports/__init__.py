"""Pages, figures and terminal tables for results."""
