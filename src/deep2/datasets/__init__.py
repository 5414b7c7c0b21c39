"""Annotated videos and stills: every format is read into one `Dataset`."""

from deep2.datasets.coco_export import write_coco
from deep2.datasets.dataset import Dataset
from deep2.datasets.jobs import check_dataset, convert_dataset
from deep2.datasets.leaks import check_no_leaks
from deep2.datasets.loading import FORMATS, load_dataset
from deep2.datasets.splitting import split_dataset
from deep2.datasets.writing import write_native

__all__ = [
    "FORMATS",
    "Dataset",
    "check_dataset",
    "check_no_leaks",
    "convert_dataset",
    "load_dataset",
    "split_dataset",
    "write_coco",
    "write_native",
]
