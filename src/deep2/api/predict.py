"""`deep2 predict`: a model's boxes for a dataset or one video, stored for replay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from deep2.data import Dataset, load_dataset, load_video
from deep2.detectors.network import boxes_table, load_detector
from deep2.predictions import Predictions, write_prediction_parts, write_predictions
from endocore.errors import InputError
from endocore.io.tables import check_table_name
from endocore.parallel.jobs import finish_jobs, open_cluster
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES

ROWS_IN_A_PART = 10_000


@dataclass(frozen=True)
class StoredPredictions:
    path: Path
    box_count: int
    provenance: dict[str, Any]


def _is_lone_video(path: Path) -> bool:
    """A video file, a still, or a folder that holds pictures and nothing else."""
    if not path.is_dir():
        return path.suffix.lower() in {*VIDEO_SUFFIXES, *IMAGE_SUFFIXES}
    suffixes = {file.suffix.lower() for file in path.iterdir() if not file.name.startswith(".")}
    return bool(suffixes) and suffixes - {".db", ".ini"} <= set(IMAGE_SUFFIXES)


def _videos(
    source: str | Path | Dataset,
    split: str | None,
    format: str | None,
    fps: float | None,
    labels: Sequence[str] | None,
) -> Dataset:
    if isinstance(source, Dataset):
        dataset = source
    elif format is None and _is_lone_video(Path(source)):
        dataset = load_video(source, fps)
    else:
        dataset = load_dataset(
            source, format=format, fps=fps, labels=labels, require_files=split is None
        )
    return dataset if split is None else dataset.split(split)


def _finished_videos(out: Path, dataset: Dataset) -> Path:
    """Check `out` before a long job, and return the hidden folder that a rerun resumes from."""
    check_table_name(out)
    is_ours = out.with_name(f"{out.name}.provenance.json").exists()
    if out.exists() and not is_ours and out.resolve().is_relative_to(dataset.source.resolve()):
        raise InputError(f"{out}: belongs to the dataset and would be lost. Choose another --out.")
    return out.with_name(f".{out.name}.videos")


def _parts(files: Mapping[str, Path], classes: Sequence[str]) -> Iterator[pd.DataFrame]:
    def named(boxes: pd.DataFrame, video_id: str) -> pd.DataFrame:
        boxes.insert(0, "video_id", pd.Series(video_id, boxes.index, "string"))
        return boxes

    yield named(boxes_table([], classes), "")  # the columns, also where nothing was found
    for video_id, path in files.items():
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(ROWS_IN_A_PART, use_threads=False):
                yield named(batch.to_pandas(), video_id)


def predict(
    source: str | Path | Dataset,
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    split: str | None = None,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
) -> Predictions:
    """Predict every video of `source`, or one split. With `out`, a rerun skips finished videos."""
    dataset = _videos(source, split, format, fps, labels)
    finished = None if out is None else _finished_videos(Path(out), dataset)
    detector = load_detector(model, runtime=runtime, precision=precision)
    with open_cluster(ray, detector.runner.runtime) as cluster:
        predictions = detector.predict(dataset, finished, cluster)
    if out is not None:
        write_predictions(out, predictions)
    return predictions


def predict_to_file(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    model: str | Path | None = None,
    split: str | None = None,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
) -> StoredPredictions:
    """Write the same file as `predict`, without ever holding all the boxes in memory."""
    dataset = _videos(source, split, format, fps, labels)
    finished = _finished_videos(Path(out), dataset)
    detector = load_detector(model, runtime=runtime, precision=precision)
    jobs, lanes = detector.jobs(dataset), detector.videos_at_once(dataset)
    with open_cluster(ray, detector.runner.runtime) as cluster:
        paths = finish_jobs(jobs, finished, "Predicting", cluster, lanes)
        files = dict(zip(dataset.videos["video_id"], paths, strict=True))
    provenance = detector.provenance | {"videos": list(files)}
    write_prediction_parts(Path(out), _parts(files, detector.card.model.classes), provenance)
    box_count = sum(pq.read_metadata(path).num_rows for path in files.values())
    return StoredPredictions(Path(out), box_count, provenance)
