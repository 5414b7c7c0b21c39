"""Synthetic colonoscopy videos with exact polyp truth."""

from deep2.phantom.dataset import make_phantom
from deep2.phantom.procedure import PhantomSettings, Procedure

__all__ = ["PhantomSettings", "Procedure", "make_phantom"]
