"""Patients and pictures that are in two splits, or that a model was trained on."""
