"""Folds by patient or by site, their training and their figures."""
