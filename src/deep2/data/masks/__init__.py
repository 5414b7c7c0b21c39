"""Boxes from segmentation masks."""

from deep2.data.masks.mask_set import MaskSet

__all__ = ["MaskSet"]
