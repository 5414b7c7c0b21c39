"""COCO results: a list of boxes as x, y, width and height, each with an image id."""

from pathlib import Path

from deep2.data import Dataset
from deep2.data.shapes import from_corner
from deep2.predictions.pictures import Pictures, Place, boxes_table, class_labels
from deep2.predictions.stored import Predictions
from endocore.errors import InputError, some_of
from endocore.io.files import MAX_EXPORT_MIB, read_json

_IDS_OR_NAMES = (
    "Image ids were read as the COCO file's, though they are also names of other pictures. "
    "Ultralytics writes names there: give its text files instead."
)


def _places(path: Path, dataset: Dataset, names: set[str]) -> tuple[dict[str, Place], list[str]]:
    pictures = Pictures(dataset, path)
    found = {name: place for name in names if (place := pictures.picture(name))}
    if names <= dataset.image_ids.keys():
        doubt = len(found) == len(names) and not found.items() <= dataset.image_ids.items()
        return dict(dataset.image_ids), [_IDS_OR_NAMES] * doubt
    if len(found) < len(names):
        unknown = sorted(names - found.keys() - dataset.image_ids.keys() or names - found.keys())
        raise InputError(
            f"{path}: unknown image id {some_of(unknown)}. Ids only have a meaning in the COCO "
            "file that the detector ran on, so give that one file as the dataset."
        )
    return found, ["COCO image ids were read as the names of picture files."]


def read(path: Path, dataset: Dataset) -> Predictions:
    entries = read_json(path, MAX_EXPORT_MIB)
    if not isinstance(entries, list):
        raise InputError(f"{path}: not COCO results, which are a list of boxes. Check the path.")
    if any("image_id" not in entry for entry in entries):
        raise InputError(
            f"{path}: not COCO results, since entries have no `image_id`; look-alikes hold corners "
            "where COCO has width and height. Write it as a table."
        )
    places, notes = _places(path, dataset, {str(entry["image_id"]) for entry in entries})
    rows = [
        (*places[str(entry["image_id"])], *from_corner(*map(float, entry["bbox"])), entry["score"])
        for entry in entries
    ]
    categories = dataset.class_names if dataset.image_ids else {}
    labels = class_labels((entry.get("category_id") for entry in entries), categories)
    return Predictions(boxes_table(rows).assign(label=labels), {"notes": notes})
