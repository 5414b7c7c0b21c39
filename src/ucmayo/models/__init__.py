"""The two frame classifiers, and the folder that holds them."""
