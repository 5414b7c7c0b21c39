"""Where the videos, the boxes and the operating point of an evaluation come from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from deep2.data import Dataset
from deep2.data.box_origins import refuse_proposals
from deep2.data.leaks import seen_patients_notes, seen_videos
from deep2.data.loading import open_dataset, recognise_format
from deep2.detectors import Model, load_detector, names_model
from deep2.detectors.predicting import predict_dataset
from deep2.evaluation.segmenting import MaskScores
from deep2.metrics.best_point import choose_point
from deep2.metrics.curve import Filters
from deep2.metrics.protocols import TRUE_COLON_FPS, Protocol
from deep2.operating_point import Budget, OperatingPoint, point_to_apply
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import check_unchanged
from deep2.predictions.masks import holds_masks, mask_files
from deep2.predictions.reading import check_predictions, read_every_class
from deep2.predictions.stored import provenance_path, table_in
from endocore.account import Account, leave_out
from endocore.errors import InputError, some_of

Stored: TypeAlias = str | Path | pd.DataFrame | Predictions
Entry: TypeAlias = Model | Stored


def open_for(protocol: Protocol, dataset: str | Path | Dataset, **reading: Any) -> Dataset:
    """The dataset. Under TRUE-Colon's protocol, its COCO files are read as whole procedures."""
    if isinstance(dataset, Dataset) or not protocol.is_true_colon:
        return open_dataset(dataset, **reading)
    if (
        not reading.get("format")
        and Path(dataset).exists()
        and recognise_format(Path(dataset)) == "coco"
    ):
        reading["format"] = "true-colon"
    whole = open_dataset(dataset, **reading)
    untimed = whole.videos["fps"].isna() & ~whole.videos["still"]
    if reading.get("format") != "true-colon" or not untimed.any():
        return whole
    note = (
        f"The file states no frame rate, so the protocol's {TRUE_COLON_FPS} a second is used. For "
        "true times, put REAL-Colon's video_info.csv beside it, or give --fps."
    )
    videos = whole.videos.assign(fps=whole.videos["fps"].mask(untimed, TRUE_COLON_FPS))
    return replace(whole, videos=videos, notes=(*whole.notes, note))


def videos_to_score(dataset: Dataset, split: str | None) -> Dataset:
    """The videos of the named split, or "all"; by default of `test`, else `val`, else all."""
    splits = set(dataset.videos["split"])
    split = split or next((name for name in ("test", "val") if name in splits), "all")
    scored = dataset if split == "all" and split not in splits else dataset.split(split)
    refuse_proposals(dataset.source, scored.boxes)  # now, and not after a long prediction
    return scored


def predict_with(detector: Model, dataset: Dataset) -> Predictions:
    """Run any model, or a function from an RGB uint8 frame to its boxes, on every video."""
    return predict_dataset(load_detector(detector), dataset)


def strike_used(account: Account, dataset: Dataset, inputs: Iterable[Path]) -> None:
    """Takes off the account the `inputs` that lie in the dataset's folder, as they were used."""
    source = dataset.source.resolve()
    root, used = source if source.is_dir() else source.parent, {path.resolve() for path in inputs}
    entries = []
    for entry in account.left_out:
        if entry.what == "file" and entry in dataset.left_out and entry.names:
            names = [n for n in entry.names if used.isdisjoint([root / n, *(root / n).parents])]
            entry = replace(
                entry, names=tuple(names), count=entry.count - len(entry.names) + len(names)
            )
        entries.append(entry)
    account.left_out = [entry for entry in entries if entry.count]


def _stored_boxes(
    name: str,
    predictions: Stored,
    dataset: Dataset,
    format: str | None,
    vid_stride: int | None,
) -> Predictions:
    if not isinstance(predictions, Predictions):
        return read_every_class(predictions, dataset, format, vid_stride)
    own = predictions.boxes.astype({"video_id": str})
    # A dataset in memory may be one split, with predictions for all of them.
    known = own["video_id"].isin(dataset.videos["video_id"])
    check_predictions(name, Predictions(own[known] if known.any() else own), dataset)
    others = own["video_id"][~known]
    leave_out("row", others.unique(), "boxes of videos that are not in the dataset", len(others))
    return replace(predictions, boxes=own)


def _title(given: object, otherwise: str) -> str:
    """A detector's name for reports: only the end of its path, as a whole path can name people."""
    if not isinstance(given, str | Path):
        return otherwise
    path = Path(given)
    # Every run calls these alike.
    is_usual = path.name.partition(".")[0] in ("model", "predictions", "labels", "best")
    return Path(path.parent.name * is_usual, path.name).as_posix()


def _short_name(entry: Entry) -> str:
    if not isinstance(entry, str | Path):
        kind = "table" if isinstance(entry, pd.DataFrame) else type(entry).__name__
        return getattr(entry, "__name__", kind)
    return str(entry).partition(".py:")[2] or Path(entry).stem


def named_entries(detectors: Sequence[Entry] | Mapping[str, Entry]) -> dict[str, Any]:
    """Models or predictions by the shortest names that tell them apart."""
    if isinstance(detectors, Mapping):
        return dict(detectors)
    short = [_short_name(entry) for entry in detectors]
    full = [
        str(Path(entry)) if isinstance(entry, str | Path) else f"{_short_name(entry)} {number}"
        for number, entry in enumerate(detectors, 1)
    ]
    for names in (short, full):
        if len(set(names)) == len(detectors):
            return dict(zip(names, detectors, strict=True))
    raise InputError("One detector was given twice. Give each of them once.")


class BoxSource:
    """One detector's boxes and stored point: from predictions, a model or the starter.

    With `every_class`, the boxes keep their labels, and none is dropped for being no polyp.
    """

    def __init__(
        self,
        dataset: Dataset,
        model: Model | None = None,
        predictions: Stored | None = None,
        prediction_format: str | None = None,
        vid_stride: int | None = None,
        every_class: bool = False,
    ) -> None:
        if model is not None and predictions is not None:
            raise InputError("Both a model and predictions were given. Give one of them.")
        self.dataset, self._every_class = dataset, every_class
        self.inputs: list[Path] = []
        self._notes: list[str] = []
        self._seen: set[str] = set()
        self.masks = MaskScores()
        self._predict: Callable[[Dataset], Predictions]
        self._point: OperatingPoint | None
        if predictions is None:
            detector = load_detector(model)
            if not every_class:
                detector.is_polyp(dataset.labels)  # refuses doubtful classes before the long run
            self._name, self._predict = detector.name, partial(self.masks.predict, detector)
            self._point, self._trained_on = detector.point, detector.trained_on
            self._predicted = set(dataset.videos["video_id"])
            self.inputs += detector.files
            self.title = _title(model or "starter", detector.name)
            return
        self._name = "the predictions"
        if isinstance(predictions, str | Path):
            predictions = table_in(Path(predictions))
            self._name = str(predictions)
            self.inputs += [predictions, provenance_path(predictions.absolute())]
            if holds_masks(predictions, prediction_format):
                self._open_masks(predictions)
                return
        stored = _stored_boxes(self._name, predictions, dataset, prediction_format, vid_stride)
        self.title = _title(predictions, stored.provenance.get("model", self._name))
        self._predict = partial(self._covering, self._counted(stored))
        self._point, self._trained_on = stored.point, stored.provenance.get("trained_on", ())
        # Without a record, only a row shows that the detector ran on a video.
        stills = dataset.videos["video_id"][dataset.videos["still"]]
        self._predicted = set(
            stored.provenance.get("videos") or [*stored.boxes["video_id"].unique(), *stills]
        )

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        entry: Any,
        prediction_format: str | None = None,
        vid_stride: int | None = None,
        every_class: bool = False,
    ) -> "BoxSource":
        """The source for an `entry` that is either a model or predictions."""
        model, predictions = (entry, None) if names_model(entry) else (None, entry)
        return cls(dataset, model, predictions, prediction_format, vid_stride, every_class)

    def _counted(self, found: Predictions) -> Predictions:
        return found if self._every_class else found.of_polyps(self.dataset.labels, self._name)

    def _open_masks(self, folder: Path) -> None:
        files = mask_files(folder, self.dataset)
        self._predict = partial(self.masks.read, folder, files)
        self._point, self._trained_on = None, ()
        self._predicted = {video_id for video_id, _ in files}
        self.title = _title(folder, self._name)

    def _covering(self, stored: Predictions, videos: Dataset) -> Predictions:
        ids = set(videos.videos["video_id"])
        if skipped := ids - set(stored.provenance.get("videos") or ids):
            raise InputError(
                f"{self._name}: the detector was never run on {some_of(sorted(skipped))}. "
                "Predict those videos too, or choose the split that was predicted with --split."
            )
        check_unchanged(self._name, stored.provenance, videos)
        return stored

    def predictions(self, videos: Dataset) -> Predictions:
        """The boxes that count as polyps."""
        found = self._counted(self._predict(videos))
        return found.with_notes(*self._notes)

    def check_unseen(self, videos: Dataset, asked_by_split: bool) -> list[str]:
        """Notes on videos that the model has seen. They are refused unless a split was named."""
        seen = seen_videos(videos, self._trained_on)
        if seen and not asked_by_split:
            raise InputError(
                f"{videos.source}: the model was trained on {some_of(seen)}, so its results would "
                "be too good. Score other videos, or score these anyway with --split NAME or "
                "--split all."
            )
        note = f"The model was trained on {len(seen)} of these videos and stills: {some_of(seen)}."
        notes = [f"{note} The results do not show how it does on new patients."] if seen else []
        self._seen |= set(seen)
        return notes + seen_patients_notes(videos, self._trained_on, seen)

    def was_trained_on(self, videos: Dataset) -> bool:
        """Whether `check_unseen` has found any of these among the model's training videos."""
        return not self._seen.isdisjoint(videos.videos["video_id"])

    def given_point(
        self,
        threshold: float | None,
        k: int | None,
        n: int | None,
        protocol: Protocol | None = None,
    ) -> OperatingPoint | None:
        """The user's values over the model's stored point; `None` if there is no threshold.

        TRUE-Colon's protocol sets the stored point aside, and allows no filter.
        """
        if not (protocol and protocol.is_true_colon):
            return point_to_apply(self._point, threshold, k, n)
        if {k, n} - {None, 1}:
            raise InputError("The protocol true-colon counts single frames. Leave out --k and --n.")
        return point_to_apply(None, threshold)

    def choosing_split(self, scored: Dataset, protocol: Protocol) -> str | None:
        """The split to choose a point on by default: `val`, or `None` for the scored videos.

        It is `val` when test is scored, or when val is scored but only partly predicted.
        """
        videos, splits = self.dataset.videos, set(scored.videos["split"])
        val = set(videos["video_id"][videos["split"] == "val"])
        if protocol.is_true_colon:  # its threshold rests on polyp-free frames alone
            can_choose = bool(val & self._predicted)
        else:
            val -= set(videos["video_id"][videos["still"]])
            can_choose = not (val & self._predicted).isdisjoint(self.dataset.polyps["video_id"])
        is_needed = splits == {"test"} or (splits == {"val"} and val - self._predicted)
        return "val" if can_choose and is_needed else None

    def choose_on(
        self, split: str | None, budget: Budget, protocol: Protocol, filters: Filters
    ) -> OperatingPoint | None:
        """The best point on a split, if any.

        Videos that were not predicted take no part: they would pass for free of alarms.
        """
        videos = videos_to_score(self.dataset, split)
        ids = set(videos.videos["video_id"])
        if ids & self._predicted and (left_out := ids - self._predicted):
            videos = videos.select(ids - left_out)
            self._notes = [
                f"The operating point was chosen without {some_of(sorted(left_out))}, for which "
                "there are no predictions."
            ]
        return choose_point(videos, self.predictions(videos), budget, protocol, filters)
