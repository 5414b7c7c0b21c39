"""True and predicted boxes on one timeline, and what happens there at any threshold."""
