"""Labelled pictures, prepared as scoring prepares frames and held in memory."""

import hashlib
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from endocore.crop import find_crop
from endocore.errors import InputError, some_of
from endocore.parallel.lanes import in_order, usable_cores
from endocore.patients.copies import copy_pairs
from endocore.preprocess import Letterbox
from endocore.progress import progress
from endocore.video import open_video

logger = logging.getLogger(__name__)


def decode(png: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR))


def _read_file(rows: pd.DataFrame, size: int) -> dict[int, bytes] | InputError:
    """The labelled pictures of one file, by row. PNG halves their memory and loses nothing."""
    path = Path(rows["path"].iloc[0])
    try:
        video = open_video(path).with_crop(rows["crop"].iloc[0])
        indices = np.zeros(len(rows), int)
        if not video.still:
            edges = video.frame_edges()
            outside = rows["time_s"][~rows["time_s"].between(0, edges[-1])]
            if len(outside):
                raise InputError(
                    f"{path}: labelled at {some_of(outside)} s, but it lasts {edges[-1]:.1f} s. "
                    "Give `time_s` in seconds from the start."
                )
            # Times in tables are rounded, often to just before their frame begins.
            indices = np.searchsorted(edges[:-1], rows["time_s"] + 0.001, side="right") - 1
        letterbox = Letterbox(find_crop(video), size)
        pngs = {
            frame.index: cv2.imencode(".png", letterbox.picture(frame))[1].tobytes()
            for frame in video.frames_at(sorted(set(indices.tolist())))
        }
    except InputError as error:
        return error
    return {row: pngs[index] for row, index in zip(rows.index, indices, strict=True)}


def find_copies(labels: pd.DataFrame) -> dict[str, str]:
    """For each still, the first that shows the same, also if scaled or compressed again."""
    files = labels.drop_duplicates("path")
    paths, videos = files["path"].tolist(), [open_video(path) for path in files["path"]]
    patients, groups = files["patient_id"].tolist(), DisjointSet(paths)
    for first, second in copy_pairs(videos):
        if videos[first].still:
            groups.merge(paths[first], paths[second])
        elif patients[first] != patients[second]:
            raise InputError(
                f"{paths[first]} and {paths[second]} are copies of one video, which could land on "
                "both sides of a split. Keep one, or give them the same `patient_id`."
            )
    return {path: min(group) for group in groups.subsets() if len(group) > 1 for path in group}


def without_copies(pictures: pd.DataFrame, originals: Mapping[str, str]) -> pd.DataFrame:
    """One copy of each picture, the held-out one if any, so that none crosses a split."""
    digests = dict(zip(pictures["path"], pictures["digest"], strict=True))
    shared = pictures["path"].map({path: digests[first] for path, first in originals.items()})
    pictures = pictures.assign(digest=pictures["digest"].where(shared.isna(), shared))
    copies = pictures.groupby("digest")
    disputed = copies[["mayo", "informative"]].transform("nunique").max(axis=1) > 1
    if disputed.any():
        names = some_of(pictures["path"][disputed].unique())
        logger.warning("Left out, as the same picture has different labels: %s.", names)
    pictures = pictures.assign(**copies[["mayo", "informative"]].transform("first"))[~disputed]
    priority = pictures["split"].map({"test": 0, "val": 1}).fillna(2).sort_values(kind="stable")
    kept = pictures.loc[priority.index].drop_duplicates("digest").sort_index()
    if len(kept) < len(pictures):
        logger.info("%d repeated pictures are used only once.", len(pictures) - len(kept))
    return kept.reset_index(drop=True)


def load_pictures(labels: pd.DataFrame, size: int) -> pd.DataFrame:
    """Add `png`, the cropped and scaled picture, and its `digest`."""
    files = [rows for _, rows in labels.groupby(["path", "crop"], sort=False)]
    reading = in_order(partial(_read_file, size=size), files, usable_cores())
    results = list(progress(reading, "Reading pictures", len(files)))
    if errors := [str(result) for result in results if isinstance(result, InputError)]:
        more = [f"{len(errors) - 10} more files have faults."] if len(errors) > 10 else []
        raise InputError("\n".join(errors[:10] + more))
    pngs = pd.Series(
        {row: png for read in results if isinstance(read, dict) for row, png in read.items()}
    )
    digests = pngs.map(lambda png: hashlib.sha256(png).hexdigest())
    return labels.assign(png=pngs, digest=digests)
