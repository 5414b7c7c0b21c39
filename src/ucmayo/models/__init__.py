"""The networks of a scorer, and the folder that holds them."""
