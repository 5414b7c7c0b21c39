"""Which videos a model has seen, told by their content so that no card names a patient."""

import hashlib
from collections.abc import Collection

from deep2.data.dataset import Dataset
from endocore.video import Video

SAMPLED_BYTES = 1 << 20


def _content_key(video: Video) -> str:
    """Recognises a video under any name or path, from the start and the middle of its bytes."""
    files = getattr(video, "files", [video.path])
    digest = hashlib.sha256()
    for path in (files[0], files[len(files) // 2]):
        with path.open("rb") as file:
            digest.update(file.read(SAMPLED_BYTES))
            file.seek(path.stat().st_size // 2)
            digest.update(file.read(SAMPLED_BYTES))
    return digest.hexdigest()[:16]


def content_keys(dataset: Dataset) -> tuple[str, ...]:
    """What a card stores as `trained_on`."""
    return tuple(sorted({_content_key(dataset.open(i)) for i in dataset.videos["video_id"]}))


def seen_videos(dataset: Dataset, keys: Collection[str]) -> list[str]:
    """The ids of the videos whose content is among `keys`."""
    known = set(keys)
    present = filter(dataset.has_pictures, dataset.videos["video_id"] if known else [])
    return [video_id for video_id in present if _content_key(dataset.open(video_id)) in known]
