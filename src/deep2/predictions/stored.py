"""A CSV or Parquet table with `video_id`, `frame`, `x1`, `y1`, `x2`, `y2` and `score`.

Frames count from 0, and boxes are in pixels of the full frame as it is shown. A class may stand
under `label`, `class`, `class_name`, `category`, `class_id` or `category_id`. `deep2 predict`
writes the table's provenance into a JSON file beside it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from deep2.data.labels import LABEL_COLUMNS
from deep2.geometry import CORNERS
from deep2.operating_point import OperatingPoint
from deep2.predictions.classes import are_twins, polyp_classes
from endocore.account import LeftOut, leave_out
from endocore.config import parse_settings
from endocore.errors import InputError, some_of
from endocore.io.files import atomic_path, file_digest, read_json, write_json
from endocore.io.outputs import PROVENANCE_SUFFIX
from endocore.io.tables import TableLike, read_table, write_table

DETECTED_BOXES = "predictions.csv"
PREDICTION_COLUMNS: dict[str, type] = {"video_id": str, "frame": int}
PREDICTION_COLUMNS |= dict.fromkeys(["x1", "y1", "x2", "y2", "score"], float)


_CLASS_COLUMNS = (*LABEL_COLUMNS, "cls")
# What still protects an evaluation once the boxes have been edited.
_GUARDS = ("synthetic", "precision", "cut_at", "parts", "trained_on", "fingerprints", "videos")
TWINS_NOTE = "Where one polyp was boxed under several classes, only the best box counts."


def _twins(boxes: pd.DataFrame) -> np.ndarray:
    frames = boxes.groupby(["video_id", "frame"], sort=False, observed=True).ngroup().to_numpy()
    order = np.lexsort((-boxes["score"].to_numpy(), frames))
    corners, labels = boxes[CORNERS].to_numpy(float), boxes["polyp_class"].factorize()[0]
    twins = np.empty(len(boxes), bool)
    twins[order] = are_twins(frames[order], corners[order], labels[order])
    return twins


@dataclass(frozen=True, eq=False)
class Predictions:
    """boxes: `video_id`, `frame`, `x1`, `y1`, `x2`, `y2`, `score`, in pixels of the full frame,
        and `label` if the detector has several classes.

    provenance: what is known of their origin. Of the detector: `model`, `runtime`, `precision`,
        `synthetic`, `foreign`, `classes`, `operating_point`, `trained_on` and `cut_at` (the score
        under which an export drops boxes). Of the run: `videos`
        (the ids that were scored), their `fingerprints`, `parts` (the first and last frame of
        those scored only in part), `alerted_at` (the point that `detect` used), and `notes` (rules
        that were applied). The file adds `table_sha256`: once the table is edited, its operating
        point and classes no longer apply, but training videos are still refused.

    left_out: the files, columns and rows of the input that were not used, and why.
    """

    boxes: pd.DataFrame
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    left_out: tuple[LeftOut, ...] = field(default=(), repr=False)

    @property
    def alerting_point(self) -> OperatingPoint | None:
        """The point at which `detect` made its findings of them, or else the model's."""
        stored = self.provenance.get("alerted_at")
        return parse_settings(OperatingPoint, stored, "`alerted_at`") if stored else self.point

    @property
    def point(self) -> OperatingPoint | None:
        """The operating point of the model that made them."""
        stored = self.provenance.get("operating_point")
        return parse_settings(OperatingPoint, stored, "the predictions' point") if stored else None

    @property
    def _class_columns(self) -> list[str]:
        return [column for column in self.boxes if str(column).lower() in _CLASS_COLUMNS]

    @property
    def labels(self) -> pd.Series | None:
        """Each box's class, or `None` if the table has none."""
        cells = (self.boxes[column].astype("string").fillna("") for column in self._class_columns)
        texts = (text.str.removesuffix(".0") for text in cells)
        # Where a table both numbers and names its classes, the names say more.
        return min(texts, key=lambda text: all(map(str.isdecimal, text.unique())), default=None)

    def with_notes(self, *notes: str) -> Self:
        kept = list(dict.fromkeys([*self.provenance.get("notes", []), *notes]))
        return replace(self, provenance=self.provenance | {"notes": kept}) if notes else self

    def of_polyps(self, labels: Sequence[str] = (), name: object = "The predictions") -> Self:
        """Only the classes that are polyps, or `labels`. If several, `polyp_class` names them.

        A YOLO's box is dropped if a better one of another polyp class overlaps it above IoU 0.7.
        """
        notes = self._cut_short()
        if (classes := self.labels) is None:
            return self.with_notes(*notes)
        known = sorted({*classes.unique(), *self.provenance.get("classes", ())})
        # Predictions from before the key `foreign` that name a release are of our own models.
        foreign = self.provenance.get("foreign", "release" not in self.provenance)
        polyps = polyp_classes(str(name), known, labels, foreign=foreign)
        boxes = self.boxes.drop(columns=self._class_columns)
        if len(polyps) > 1:
            boxes = boxes.assign(polyp_class=classes)
        boxes = boxes[classes.isin(polyps)].reset_index(drop=True)
        other_things = len(self.boxes) - len(boxes)
        leave_out(
            "row", (), "a predicted box of a class that is no polyp", other_things, quiet=True
        )
        if others := some_of((label for label in known if label not in polyps), 20):
            notes.append(f"Predicted boxes labelled {others} do not count as polyps.")
        # Our own models suppress across classes already. Other programs' tables count as they are,
        # so that their AP is the one that pycocotools gives.
        is_yolo = (foreign and "release" in self.provenance) or self.provenance.get("ultralytics")
        if is_yolo and len(polyps) > 1 and (twins := _twins(boxes)).any():
            boxes = boxes[~twins].reset_index(drop=True)
            notes.append(TWINS_NOTE)
            reason = "a predicted box that repeats a better one under another class"
            leave_out("row", (), reason, int(twins.sum()), quiet=True)
        return replace(self, boxes=boxes).with_notes(*notes)

    def _cut_short(self) -> list[str]:
        """A note if the detector drops weak boxes. An export need not say that it keeps them."""
        cut = self.provenance.get("cut_at")
        if not cut or self.boxes["score"].min() < cut:
            return []
        return [
            f"This exported model drops boxes with a score under {cut:g}, so its curve is cut "
            "short and its AP is too low. Export it without nms=True, or with conf=0.01."
        ]

    def _repr_html_(self) -> str:
        from endocore.report import notebook_table

        scores = self.boxes.groupby("video_id", sort=False)["score"].agg(["size", "max"])
        scores = scores.reindex(self.provenance.get("videos", scores.index), fill_value=0)
        return notebook_table(
            f"Predictions: {len(self.boxes):,} boxes",
            ["Video", "Boxes", "Best score"],
            ([video, f"{count:,}", f"{best:.3f}"] for video, count, best in scores.itertuples()),
            self.provenance.get("notes", ()),
            synthetic=bool(self.provenance.get("synthetic")),
        )


def probability_columns(classes: Iterable[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def table_in(path: Path) -> Path:
    """The table of boxes in a folder that `detect` wrote, else `path` itself."""
    return path / DETECTED_BOXES if provenance_path(path / DETECTED_BOXES).is_file() else path


def provenance_path(table: Path) -> Path:
    return table.with_name(table.name + PROVENANCE_SUFFIX)


def write_predictions(path: str | Path, predictions: Predictions) -> None:
    write_prediction_parts(path, [predictions.boxes], predictions.provenance)


def write_prediction_parts(
    path: str | Path, parts: Iterable[pd.DataFrame], provenance: Mapping[str, Any]
) -> None:
    path = Path(path)
    with atomic_path(path) as partial:
        write_table(partial, parts)
        write_provenance(path, file_digest(partial), provenance)


def write_provenance(table: Path, sha256: str, provenance: Mapping[str, Any]) -> None:
    """Write a table's provenance with the table's hash, so that it vouches for no other."""
    write_json(provenance_path(table), {**provenance, "table_sha256": sha256})


class _Record(BaseModel):
    """The keys that an evaluation relies on."""

    notes: list[str] = []
    videos: list[str] = []
    classes: list[str] = []
    trained_on: list[str] = []
    fingerprints: dict[str, str] = {}
    parts: dict[str, tuple[int, int]] = {}
    cut_at: float | None = None
    operating_point: OperatingPoint | None = None


def _read_record(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    record = read_json(path)
    try:
        _Record.model_validate(record)
    except ValidationError as error:
        raise InputError(
            f"{path}: not a readable record of how the boxes were made. Delete it."
        ) from error
    return record


def _trusted(record: dict[str, Any], table: Path, boxes: pd.DataFrame) -> dict[str, Any]:
    """The provenance, or only its guards if the table has been edited since."""
    if not record or record.pop("table_sha256", None) == file_digest(table):
        return record
    kept = {key: record[key] for key in _GUARDS if record.get(key)}
    if "videos" in kept:
        kept["videos"] = sorted({*kept["videos"], *boxes["video_id"].unique()})
    note = (
        f"{table.name} was edited, so its model's threshold and filter are not used. If it now "
        f"holds another model's boxes, delete {provenance_path(table).name}."
    )
    return kept | {"notes": [note]}


def read_stored(table: TableLike) -> Predictions:
    """A table's boxes, with the provenance beside its file. Other columns are left out."""
    path = None if isinstance(table, pd.DataFrame) else Path(table)
    record = _read_record(provenance_path(path)) if path else {}
    optional: dict[str, type] = dict.fromkeys(_CLASS_COLUMNS, str)
    optional |= dict.fromkeys(probability_columns(record.get("classes", ())), float)
    boxes = read_table(table, PREDICTION_COLUMNS, optional, others=False)
    return Predictions(boxes, _trusted(record, path, boxes) if path else {})
