"""Draws augmented batches of frames, or of clips for a model with memory."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from deep2.data import Dataset
from deep2.models.boxes import MAX_BOXES
from deep2.training.augmentation.appearance import degraded, motion_blurred, recoloured, spoiled
from deep2.training.augmentation.geometry import Clip, drifting, mosaic, place
from deep2.training.augmentation.pasting import pasted, polyp_patch, wall_patch
from deep2.training.config import TrainConfig
from endocore.preprocess import Letterbox

NO_BOXES = np.zeros((0, 5))
STILL_BLUR_SHARE = 0.3
PASTE_DONORS = 4
# Among a million other frames, the few that a reader picked would never come up.
LEAST_HARD_SHARE = 0.05


class Pictures(Protocol):
    """One video's frames, cropped and scaled."""

    @property
    def letterbox(self) -> Letterbox: ...

    def picture(self, frame: int) -> np.ndarray: ...


class _TrainingVideo:
    """The cached frames of one video, and the truth of those where it is known."""

    def __init__(
        self, cached: Pictures, boxes: np.ndarray, polyp_free: np.ndarray, still: bool
    ) -> None:
        """`boxes` has rows of frame, x1, y1, x2, y2, class, ordered by frame."""
        self.cached, self.polyp_free, self.still = cached, polyp_free, still
        corners = cached.letterbox.on_picture(boxes[:, 1:5])
        self.frames, self.boxes = boxes[:, 0], np.column_stack([corners, boxes[:, 5]])

    def truth(self, frame: int) -> np.ndarray | None:
        start, stop = np.searchsorted(self.frames, [frame, frame + 1])
        if stop > start:
            return self.boxes[start:stop]
        return NO_BOXES if self.polyp_free[frame] else None

    def clip(self, last_frame: int, length: int, rng: np.random.Generator) -> Clip:
        if self.still and length > 1:
            clip = drifting(self.clip(0, 1, rng), length, rng)
            pictures = [
                motion_blurred(picture, rng) if rng.random() < STILL_BLUR_SHARE else picture
                for picture in clip.pictures
            ]
            return Clip(pictures, clip.truths)
        frames = np.arange(last_frame - length + 1, last_frame + 1).clip(min=0)
        return Clip([self.cached.picture(f) for f in frames], [self.truth(f) for f in frames])


def _clip_length(config: TrainConfig) -> int:
    return config.data.clip_frames if config.model.memory_strides else 1


def _drawn_frames(dataset: Dataset, negatives: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The frames that can end a clip, for each video that has any."""
    boxed_of = dataset.boxes.groupby("video_id")["frame"].unique().to_dict()
    frames = {}
    for video_id in dataset.videos["video_id"]:
        boxed = np.sort(boxed_of.get(video_id, []))
        drawn = negatives.get(video_id, np.zeros(0, int))
        hard = np.setdiff1d(dataset.hard_frames(video_id), drawn)
        frames[video_id] = np.concatenate([boxed, drawn, hard]).astype(int)
    return {video_id: own for video_id, own in frames.items() if len(own)}


def frames_to_read(
    dataset: Dataset, negatives: Mapping[str, np.ndarray], config: TrainConfig
) -> dict[str, np.ndarray]:
    """All that `Batches` may ask of each video."""
    return {
        video_id: np.unique((frames[:, None] - np.arange(_clip_length(config))).clip(min=0))
        for video_id, frames in _drawn_frames(dataset, negatives).items()
    }


def frames_that_mining_adds(
    dataset: Dataset, read: Mapping[str, np.ndarray], config: TrainConfig, rounds: int
) -> int:
    """About how many more than those `read` the coming `rounds` will ask for."""
    mining, length, unread = config.mining, _clip_length(config), 0.0
    spacing_s = mining.spacing_s if mining.pick == "hardest" else 0
    for row in dataset.videos.itertuples() if rounds else ():
        pool = np.setdiff1d(dataset.negative_frames(row.video_id), read.get(row.video_id, []))
        unread += len(pool) / np.fmax(1, spacing_s * row.fps / (length * rounds))
    return round(min(unread, rounds * mining.add * length))


class Batches:
    """Called with a generator, returns `clips` (frames, batch, side, side, RGB), and flat over
    frames and batch `truth` (padded with class -1) and `known`."""

    def __init__(
        self,
        dataset: Dataset,
        negatives: Mapping[str, np.ndarray],
        config: TrainConfig,
        pictures_of: Callable[[str], Pictures],
    ) -> None:
        """`pictures_of` gets a video's id, and must hold its `frames_to_read`."""
        self.config, self.length = config, _clip_length(config)
        classes = config.model.classes
        labels = dataset.boxes["label"].map(classes.index) if len(classes) > 1 else 0
        boxes = dataset.boxes.assign(label=labels).sort_values("frame", kind="stable")
        columns = ["frame", "x1", "y1", "x2", "y2", "label"]
        boxes_of = {key: rows[columns].to_numpy(float) for key, rows in boxes.groupby("video_id")}
        self.videos: list[_TrainingVideo] = []
        samples, drawn = [], _drawn_frames(dataset, negatives)
        for row in dataset.videos[dataset.videos["video_id"].isin(drawn)].itertuples():
            own_boxes = boxes_of.get(row.video_id, np.zeros((0, 6)))
            frames, hard = drawn[row.video_id], dataset.hard_frames(row.video_id)
            cached = pictures_of(row.video_id)
            polyp_free = np.zeros(row.frames, bool)
            polyp_free[dataset.negative_frames(row.video_id)] = polyp_free[hard] = True
            kinds = polyp_free[frames], np.isin(frames, hard)
            fields = (len(self.videos), frames, row.sampling_weight, *kinds)
            samples.append(np.column_stack(np.broadcast_arrays(*fields)))
            self.videos.append(_TrainingVideo(cached, own_boxes, polyp_free, row.still))
        table = np.concatenate(samples)
        self.samples = table[:, :2].astype(int)
        self.cumulative_chance = _cumulative_chance(
            table[:, 2], table[:, 3] > 0, table[:, 4] > 0, config
        )

    def _draw(self, length: int, rng: np.random.Generator) -> Clip:
        video, frame = self.samples[np.searchsorted(self.cumulative_chance, rng.random(), "right")]
        return self.videos[video].clip(frame, length, rng)

    def _with_pastes(self, clip: Clip, rng: np.random.Generator) -> Clip:
        chance = self.config.augment.paste
        if rng.random() < chance:
            patches = (polyp_patch(self._draw(1, rng), rng) for _ in range(PASTE_DONORS))
            if polyp := next(filter(None, patches), None):
                clip = pasted(clip, *polyp, rng)
        if rng.random() < chance and (wall := wall_patch(self._draw(1, rng), rng)) is not None:
            clip = pasted(clip, wall, None, rng)
        return clip

    def _tile(self, side: int, rng: np.random.Generator) -> Clip:
        settings = self.config.augment
        clip = place(self._draw(self.length, rng), side, settings, rng)
        if settings.paste and side == self.config.model.size:
            clip = self._with_pastes(clip, rng)
        pictures = clip.pictures
        if rng.random() < settings.colour:
            pictures = recoloured(pictures, rng)
        pictures = [degraded(p, rng) if rng.random() < settings.degrade else p for p in pictures]
        if self.length > 1 and rng.random() < settings.spoil:
            pictures = spoiled(pictures, rng)
        return Clip(pictures, clip.truths)

    def _sample(self, rng: np.random.Generator) -> Clip:
        side = self.config.model.size
        if rng.random() < self.config.augment.mosaic:
            return mosaic([self._tile(side // 2, rng) for _ in range(4)])
        return self._tile(side, rng)

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        clips = [self._sample(rng) for _ in range(self.config.train.batch_size)]
        truths = [clip.truths[frame] for frame in range(self.length) for clip in clips]
        rows = [NO_BOXES if truth is None else truth[:MAX_BOXES] for truth in truths]
        padded = np.full((len(rows), max(1, *map(len, rows)), 5), -1, np.float32)
        for place_of_frame, boxes in zip(padded, rows, strict=True):
            place_of_frame[: len(boxes)] = boxes
        return {
            "clips": np.stack([clip.pictures for clip in clips], axis=1),
            "truth": padded,
            "known": np.array([truth is not None for truth in truths]),
        }


def _cumulative_chance(
    weights: np.ndarray, negative: np.ndarray, hard: np.ndarray, config: TrainConfig
) -> np.ndarray:
    share = config.data.negative_share
    if share is not None and negative.any():
        totals = np.where(negative, weights[negative].sum(), weights[~negative].sum())
        weights = weights / totals * np.where(negative, share, 1 - share)
    least = weights[~hard].sum() * LEAST_HARD_SHARE / (1 - LEAST_HARD_SHARE)
    if 0 < (total := weights[hard].sum()) < least:
        weights = np.where(hard, weights * least / total, weights)
    cumulative = np.cumsum(weights)
    return cumulative / cumulative[-1]
