"""What can be wrong with annotations and predictions. Each check yields whole messages."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data.dataset import POLYP_KEY
from deep2.geometry import CORNERS, MOST_OUTSIDE, NORMALISED_UP_TO, lies_outside
from endocore.errors import InputError, did_you_mean, some_of

SPARSE_FROM_BOXES = 10

_SHOWN = 3

Sizes = Mapping[str, tuple[int, int]]


def refuse(problems: list[str]) -> None:
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n- ".join([f"{len(problems)} problems:", *problems]))


def _places(rows: pd.DataFrame, template: str = "`{video_id}` frame {frame}") -> str:
    shown = ", ".join(template.format(**row) for row in rows.head(_SHOWN).to_dict("records"))
    return shown + (f" and {len(rows) - _SHOWN:,} more" if len(rows) > _SHOWN else "")


def per_video(table: pd.DataFrame, values: Mapping[str, float], default: float) -> np.ndarray:
    """Each row's video's value."""
    ids = table["video_id"].astype("category").array
    return np.array([values.get(name, default) for name in ids.categories], dtype=float)[ids.codes]


def picture_limits(boxes: pd.DataFrame, sizes: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Each box's picture's width and height, infinite where unknown."""
    widths, heights = ({video: size[axis] for video, size in sizes.items()} for axis in (0, 1))
    return per_video(boxes, widths, np.inf), per_video(boxes, heights, np.inf)


def unknown_videos(file: Path, table: pd.DataFrame, videos: pd.DataFrame) -> Iterator[str]:
    known = set(videos["video_id"])
    if unknown := [name for name in table["video_id"].unique() if name not in known]:
        hint = did_you_mean(unknown[0], known) or "."
        yield (
            f"{file}: unknown video {some_of(f'`{name}`' for name in unknown)}{hint} The dataset "
            f"has {some_of(videos['video_id'], _SHOWN)}. Correct the ids or remove those rows."
        )


def frames_outside(
    file: Path, table: pd.DataFrame, videos: pd.DataFrame, first: str, last: str
) -> Iterator[str]:
    ends = per_video(table, dict(zip(videos["video_id"], videos["frames"], strict=True)), np.inf)
    if (past := table[last] >= ends).any():
        rows = table[past].assign(frame=table[last][past], end=ends[past].astype(int) - 1)
        places = _places(rows, "`{video_id}` frame {frame} (the last is {end})")
        yield (
            f"{file}: past the last frame of the video: {places}. Frames count from 0; check the "
            "numbering, and that this is the same file."
        )
    if (early := table[first] < 0).any():
        places = _places(table[early].assign(frame=table[first][early]))
        yield f"{file}: negative frame numbers: {places}. Frames count from 0."
    if (backward := table[first] > table[last]).any():
        places = _places(table[backward], "`{video_id}` {first_frame} to {last_frame}")
        yield f"{file}: `first_frame` is after `last_frame`: {places}. Swap them."


def misshapen_boxes(file: Path, boxes: pd.DataFrame, sizes: Sizes, truth: bool) -> Iterator[str]:
    """Yield a message for each kind of impossible box.

    A detector may put a box beside the picture or flatten it; an annotator may not.
    """
    x1, y1, x2, y2 = (boxes[name].to_numpy() for name in CORNERS)
    if (bad := ~(np.isfinite(x1) & np.isfinite(y1) & np.isfinite(x2) & np.isfinite(y2))).any():
        yield f"{file}: corners are not numbers: {_places(boxes[bad])}. Export it again."
    normalised = (x2 <= NORMALISED_UP_TO) & (y2 <= NORMALISED_UP_TO) & (x2 > 0) & (y2 > 0)
    if normalised.any():  # Whole numbers, as in 0, 0, 1, 1, are a single pixel.
        normalised[normalised] = (boxes[CORNERS][normalised].to_numpy() % 1).any(axis=1)
    if not truth and normalised.any():
        in_pixels = boxes["video_id"][(x2 > NORMALISED_UP_TO) | (y2 > NORMALISED_UP_TO)]
        normalised &= ~boxes["video_id"].isin(in_pixels.unique()).to_numpy()
    if normalised.any():
        yield (
            f"{file}: boxes look normalised to 0-1: {_places(boxes[normalised])}. Multiply x by "
            "the picture's width and y by its height."
        )
    elif (bad := (x2 <= x1) | (y2 <= y1) if truth else (x2 < x1) | (y2 < y1)).any():
        yield (
            f"{file}: x2 is not right of x1, or y2 not below y1: {_places(boxes[bad])}. If these "
            "are width and height, write x2 = x1 + width and y2 = y1 + height."
        )
    else:
        width, height = picture_limits(boxes, sizes) if sizes else (np.inf, np.inf)
        beside = lies_outside(x1, y1, x2, y2, width, height)
        if beside.any() and (truth or beside.mean() > MOST_OUTSIDE):
            yield (
                f"{file}: boxes lie wholly outside the picture: {_places(boxes[beside])}. Give "
                "pixels of the full frame, at the size of the video file."
            )


def repeated_videos(file: Path, videos: pd.DataFrame) -> Iterator[str]:
    if len(repeated := videos["video_id"][videos["video_id"].duplicated()].unique()):
        yield f"{file}: more than one video is named {some_of(repeated)}. Give each its own id."


def sparse_boxes(
    file: Path, boxes: pd.DataFrame, ignore: pd.DataFrame, pooled: bool
) -> Iterator[str]:
    """Yield a message if polyps are boxed in scattered frames only.

    `boxes` are those of polyps with no stated span. An ignored neighbour is no gap.
    """
    boxed = boxes.drop_duplicates([*POLYP_KEY, "frame"])

    def beside(step: int, edge: str) -> np.ndarray:
        covered = pd.concat([boxed[["video_id", "frame"]], ignore.assign(frame=ignore[edge])])
        return pd.MultiIndex.from_arrays([boxed["video_id"], boxed["frame"] + step]).isin(
            pd.MultiIndex.from_frame(covered[["video_id", "frame"]])
        )

    def plainly(alone: pd.Series) -> bool:
        return len(alone) >= SPARSE_FROM_BOXES and alone.mean() > 0.5

    boxed = boxed.assign(alone=~beside(-1, "last_frame") & ~beside(1, "first_frame"))
    if not boxed["alone"].any():
        return
    sparse = boxed.groupby(POLYP_KEY)["alone"].transform(plainly).to_numpy(bool)
    if pooled and plainly(boxed["alone"]):
        sparse = boxed["alone"].to_numpy()
    if sparse.any():
        polyps = _places(boxed[sparse].drop_duplicates(POLYP_KEY), "`{video_id}` polyp {polyp_id}")
        yield (
            f"{file}: only scattered frames have boxes ({polyps}), so every frame between them "
            "would count as polyp-free. Give each appearance's `first_frame` and `last_frame` in "
            "polyps.csv."
        )


def spans_against_boxes(file: Path, spans: pd.DataFrame, boxes: pd.DataFrame) -> Iterator[str]:
    """Yield a message where stated appearances overlap, or do not hold their polyp's boxes."""
    spans = spans.sort_values("first_frame")
    before = spans.groupby(POLYP_KEY)["last_frame"].shift()
    if (overlap := spans["first_frame"] <= before).any():
        places = _places(spans[overlap], "`{video_id}` polyp {polyp_id} at frame {first_frame}")
        yield f"{file}: appearances of one polyp overlap: {places}. Join them into one row."
        return
    spans, boxes = spans[[*POLYP_KEY, "first_frame", "last_frame"]], boxes.sort_values("frame")
    listed = among(boxes, spans)

    def inside(rows: pd.DataFrame, within: pd.DataFrame, by: list[str]) -> np.ndarray:
        nearest = pd.merge_asof(rows, within, left_on="frame", right_on="first_frame", by=by)
        return (nearest["frame"] <= nearest["last_frame"]).to_numpy()

    template = "`{video_id}` polyp {polyp_id} frame {frame}"
    if len(stray := boxes[listed][~inside(boxes[listed], spans, POLYP_KEY)]):
        yield (
            f"{file}: boxes lie outside their polyp's appearances: {_places(stray, template)}. "
            "Widen `first_frame` and `last_frame`, or add a row."
        )
    unboxed = spans[~among(spans, boxes)]
    if len(twins := boxes[~listed][inside(boxes[~listed], unboxed, ["video_id"])]):
        yield (
            f"{file}: a listed polyp has no box, while an unlisted one is boxed in its frames: "
            f"{_places(twins, template)}. Use the same `polyp_id` in both tables, or list both."
        )


def among(table: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    """Which rows' polyps also have a row in `other`."""
    keys = pd.MultiIndex.from_frame(other[POLYP_KEY].drop_duplicates())
    return pd.MultiIndex.from_frame(table[POLYP_KEY]).isin(keys)
