"""Detector networks. `spec` and `boxes` describe and decode them without importing torch."""
