"""Annotated videos and stills: every format is read into one `Dataset`."""

from deep2.data.coco_export import write_coco
from deep2.data.dataset import Dataset
from deep2.data.leaks import check_no_leaks
from deep2.data.loading import FORMATS, load_dataset
from deep2.data.splitting import split_dataset
from deep2.data.writing import write_native

__all__ = [
    "FORMATS",
    "Dataset",
    "check_no_leaks",
    "load_dataset",
    "split_dataset",
    "write_coco",
    "write_native",
]
