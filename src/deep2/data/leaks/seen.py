"""Which videos a model has seen, told by their content so that no card names a patient."""

import hashlib
import re
from collections.abc import Collection

from deep2.data.dataset import Dataset
from endocore.patients.copies import are_among
from endocore.patients.signatures import signature_of
from endocore.progress import progress
from endocore.video import Video

_BYTE_KEY = re.compile(r"[0-9a-f]{16}")
_SAMPLED_BYTES = 1 << 20


def _byte_key(video: Video) -> str:
    """What older cards hold: a hash of the start and the middle of a file's bytes."""
    files = getattr(video, "files", [video.path])
    digest = hashlib.sha256()
    for path in (files[0], files[len(files) // 2]):
        with path.open("rb") as file:
            digest.update(file.read(_SAMPLED_BYTES))
            file.seek(path.stat().st_size // 2)
            digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()[:16]


def content_keys(dataset: Dataset) -> tuple[str, ...]:
    """What a card stores as `trained_on`."""
    video_ids = progress(dataset.videos["video_id"].tolist(), "Noting the training videos")
    return tuple(sorted({signature_of(dataset.open(video_id)) for video_id in video_ids}))


def seen_videos(dataset: Dataset, keys: Collection[str]) -> list[str]:
    """The ids of the videos that are among `keys`, or copies of one that is."""
    present = list(filter(dataset.has_pictures, dataset.videos["video_id"] if keys else []))
    videos, byte_keys = list(map(dataset.open, present)), set(filter(_BYTE_KEY.fullmatch, keys))
    return [
        video_id
        for video_id, video, is_copy in zip(present, videos, are_among(videos, keys), strict=True)
        if is_copy or (byte_keys and _byte_key(video) in byte_keys)
    ]
