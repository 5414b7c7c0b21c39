"""COCO results: a list of entries with `image_id`, `bbox` (x, y, width, height) and `score`.

Give as the dataset the one COCO file whose image ids they use; it also names each `category_id`.
Pictures' names work too, as ids (7 is `0007.png`) or under `file_name`. Where ids could be either,
choose the format `coco-ids` or `coco-names`.
"""

from itertools import chain, count, repeat
from operator import itemgetter
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.predictions.pictures import PictureNames, Place, class_labels
from deep2.predictions.stored import PREDICTION_COLUMNS, Predictions
from endocore.errors import InputError, some_of
from endocore.io.files import MAX_EXPORT_MIB, read_json

ImageId = str | int


def _numbered(values: list) -> tuple[np.ndarray, list]:
    """Each value's place among the distinct ones, and those."""
    distinct = dict(zip(dict.fromkeys(values), count()))
    return np.fromiter(map(distinct.__getitem__, values), int, len(values)), list(distinct)


def _refuse_doubt(path: Path, pictures: PictureNames, ids: list[ImageId], listed: list) -> None:
    """Refuses ids that are all in the COCO file, at `listed`, and all name pictures too."""
    if not all(len(pictures.named(image_id)) == 1 for image_id in ids):
        return
    pairs = zip(ids, listed, strict=True)
    if other := sorted(str(one) for one, place in pairs if pictures.named(one) != [place]):
        raise InputError(
            f"{path}: image id {some_of(other)} is one picture's id in the COCO file and "
            "another's name. Give --prediction-format coco-ids, or coco-names if Ultralytics "
            "wrote it."
        )


def _places(
    path: Path, dataset: Dataset, ids: list[ImageId], stems: list[str], names: bool | None
) -> tuple[list[Place], bool]:
    """The frame of each image, and whether the ids were read as names."""
    pictures, found = PictureNames(dataset, path), list(map(dataset.image_ids.get, map(str, ids)))
    images = zip(ids, stems, strict=True)
    if names is None and all(found) and not all(stems):
        _refuse_doubt(path, pictures, ids, found)
    elif names is None:
        # Ultralytics writes a picture's stem as its id, as a number if it can be one.
        names = not all(found) or all(s.lstrip("0") == str(i).lstrip("0") for i, s in images)
    if names:
        found = [pictures.picture(stem or one) for one, stem in zip(ids, stems, strict=True)]
    if not all(found):
        unknown = {s or str(i) for i, s, place in zip(ids, stems, found, strict=True) if not place}
        raise InputError(
            f"{path}: unknown image id {some_of(sorted(unknown - {*dataset.image_ids} or unknown))}"
            ". Ids are pictures' names, or have a meaning only in the COCO file that the detector "
            "ran on, so give that one file as the dataset."
        )
    return list(filter(None, found)), bool(names)


def read(path: Path, dataset: Dataset, names: bool | None = None) -> Predictions:
    """Read a COCO results file.

    `names` says whether ids are the names of pictures. By default the ids show it.
    """
    entries = read_json(path, MAX_EXPORT_MIB)
    if not isinstance(entries, list):
        raise InputError(f"{path}: not COCO results, which are a list of boxes. Check the path.")
    if entries and "image_id" not in entries[0]:
        raise InputError(
            f"{path}: not COCO results, since its entries have no `image_id`. Similar formats give "
            "corners where COCO gives width and height, so it cannot be read safely. Write the "
            "boxes as a table."
        )
    # A file can hold millions of boxes, so they are read by column, and each image is placed once.
    written, boxes, scores = (
        list(map(itemgetter(field), entries)) for field in ("image_id", "bbox", "score")
    )
    files, categories = (
        list(map(dict.get, entries, repeat(field))) for field in ("file_name", "category_id")
    )
    if any(files):
        image, pairs = _numbered(list(zip(written, files, strict=True)))
        ids, stems = [one for one, _ in pairs], [PureWindowsPath(n or "").stem for _, n in pairs]
    else:
        image, ids = _numbered(written)
        stems = [""] * len(ids)
    places, names = _places(path, dataset, ids, stems, names)
    if set(map(len, boxes)) - {4}:
        raise ValueError("a `bbox` is not x, y, width and height")
    x, y, width, height = np.fromiter(chain.from_iterable(boxes), float).reshape(-1, 4).T
    table = pd.DataFrame(places, columns=["video_id", "frame"]).take(image).reset_index(drop=True)
    table = table.assign(x1=x, y1=y, x2=x + width, y2=y + height, score=np.array(scores, float))
    category, numbers = _numbered(categories)
    # Ultralytics numbers its classes from 0 or from 1, whatever a COCO file says.
    labels = pd.Series(class_labels(numbers, {} if names else dataset.class_names), dtype=str)
    notes = ["COCO image ids were read as the names of picture files."] if names and ids else []
    table = table.astype(PREDICTION_COLUMNS).assign(label=labels.array.take(category))
    return Predictions(table, {"notes": notes})
