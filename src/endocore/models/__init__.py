"""Model folders and backbones."""
