"""Annotated videos and stills: every format is read into one `Dataset`."""

from deep2.datasets.dataset import Dataset
from deep2.datasets.leaks import check_no_leaks
from deep2.datasets.loading import load_dataset
from deep2.datasets.writing import write_native

__all__ = ["Dataset", "check_no_leaks", "load_dataset", "write_native"]
