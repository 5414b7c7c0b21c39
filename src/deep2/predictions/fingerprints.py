"""Whether the videos are still those that were predicted."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from deep2.data import Dataset
from endocore.errors import InputError, some_of
from endocore.progress import progress


def untimed(dataset: Dataset) -> Dataset:
    """A stated frame rate changes no box, so it must not change a fingerprint."""
    return replace(dataset, videos=dataset.videos.assign(fps=np.nan))


def fingerprints_of(dataset: Dataset, among: Collection[str] | None = None) -> dict[str, str]:
    """Of the videos that are at hand."""
    video_ids = [i for i in dataset.videos["video_id"] if among is None or i in among]
    present, videos = list(filter(dataset.has_pictures, video_ids)), untimed(dataset)
    return {i: videos.open(i).fingerprint() for i in progress(present, "Reading the videos")}


def check_unchanged(name: object, predicted: Mapping[str, str], dataset: Dataset) -> None:
    now = fingerprints_of(dataset, predicted)
    if changed := [f"`{i}`" for i, fingerprint in now.items() if fingerprint != predicted[i]]:
        raise InputError(
            f"{name}: video {some_of(changed)} has changed since it was predicted, so these boxes "
            "are of other footage. Run `deep2 predict` again."
        )
