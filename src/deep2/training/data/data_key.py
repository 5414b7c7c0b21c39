"""Whether a run that resumes still has the data that it began with."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from deep2.data import Dataset
from deep2.data.dataset import SPAN
from deep2.geometry import CORNERS
from deep2.training.config import TrainConfig
from endocore.config import load_config
from endocore.io.files import key_of
from endocore.io.tables import read_table
from endocore.video import Video

PREFIX = "content-"
_COLUMNS = {
    "videos": ["video_id", "patient_id"],
    "boxes": ["video_id", "frame", *CORNERS, "label"],
    "polyps": ["video_id", *SPAN],
    "ignore": ["video_id", *SPAN],
}
# A run's files are written further apart than this, and those of a plain copy of it are not.
_COPYING_S = 0.2


def _videos(dataset: Dataset) -> Iterator[Video]:
    return map(dataset.open, dataset.videos["video_id"])


def data_key(datasets: Sequence[Dataset], *more: object) -> str:
    """Changes when any picture or annotation does, and not with their place or permissions."""
    content = [
        [video.fingerprint() for video in _videos(dataset)]
        + [
            key_of(getattr(dataset, name)[kept].to_csv(index=False))
            for name, kept in _COLUMNS.items()
        ]
        + dataset.hard_negatives.to_numpy().tolist()
        for dataset in datasets
    ]
    return PREFIX + key_of(content, more)


def _first_format(datasets: Sequence[Dataset]) -> str:
    return key_of(
        [
            [video.local_key() for video in _videos(dataset)]
            + [key_of(table.to_csv()) for table in (dataset.boxes, dataset.polyps, dataset.ignore)]
            for dataset in datasets
        ]
    )


def _paths(config: TrainConfig) -> list[Path]:
    return [source.path for source in (*config.data.train, *config.data.val)]


def _is_untouched(config: TrainConfig, datasets: Sequence[Dataset]) -> bool:
    """The same videos, and no file written since the run began."""
    run, videos = config.out, [video for dataset in datasets for video in _videos(dataset)]
    began = (run / "versions.json").stat().st_mtime
    if max(path.stat().st_mtime for path in run.iterdir()) < began + _COPYING_S:
        return False
    has_moved = _paths(load_config(TrainConfig, run / "config.yaml")) != _paths(config)
    if has_moved and all(video.local_key() == video.fingerprint() for video in videos):
        return False  # a move cannot be why the key differs
    listed = read_table(run / "splits.csv", {"video_id": str})["video_id"].tolist()
    places = {path.resolve() for path in (*_paths(config), *(video.path for video in videos))}
    files = (file for place in places for file in (place, *place.rglob("*")) if file.is_file())
    return listed == [i for dataset in datasets for i in dataset.videos["video_id"]] and all(
        file.stat().st_mtime <= began or file.is_relative_to(run.resolve()) for file in files
    )


def is_first_format_key(
    config: TrainConfig, datasets: Sequence[Dataset], first_weights: str, stored: str
) -> bool:
    """Release 0.1 keyed large videos by their path and dates, and read some annotations otherwise.
    Where its key differs, only the files' dates can still show that nothing has changed."""
    key = _first_format(datasets)
    stored_key, stored_weights = stored[: len(key)], stored[len(key) :]
    if stored.startswith(PREFIX) or (config.init != "starter" and stored_weights != first_weights):
        return False
    return stored_key == key or _is_untouched(config, datasets)
