"""Measures the cover both ways: what it wrongly hides, and what text it lets through.

    python scripts/check_cover.py hidden DATASET... [--width PIXELS] [--stills COUNT]
    python scripts/check_cover.py text CLIPS

`hidden` counts hidden frames and altered polyp boxes. `text` writes made-up names onto real clips
that have none, encodes them again, and counts the lines of which no pixel is shown.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from deep2.data import load_dataset
from deep2.geometry import CORNERS
from endocore.crop import find_crop
from endocore.image.view import View, view_of
from endocore.parallel.lanes import in_groups
from endocore.video import Frame, Video, open_video, resize, write_video

NAMES = ["TEST PATIENT", "ID 0000-1234", "Test, Patient", "01/02/1900 F", "0000"]
INKS = [(255, 255, 255), (255, 255, 0), (0, 255, 0), (0, 255, 255), (0, 0, 0)]
FPS, FRAMES = 30, 24
# Each frame's share of the text's full opacity.
SPELLS = {
    "throughout": np.ones(FRAMES),
    "a third of a second": np.isin(np.arange(FRAMES), range(8, 18)),
    "three frames": np.isin(np.arange(FRAMES), range(11, 14)),
    "one frame": np.arange(FRAMES) == 11,
    "fading in and out": (1 - np.abs(np.arange(FRAMES) - 12) / 5).clip(0),
}
LEAST_LEGIBLE_OPACITY = 0.3


def altered(view: View, video: Video) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each frame, with the mask of its covered pixels and of the lit ones that are cut off."""
    crop = view.crop
    for frames in in_groups(video.frames(), video.size):
        for frame, picture in zip(frames, view.pictures(frames), strict=True):
            mask = frame.image().max(axis=2) > 40
            changed = (picture != frame.region(crop, view.size)).any(axis=2)
            mask[crop.y1 : crop.y2, crop.x1 : crop.x2] = changed
            yield frame, mask


def encoded(pictures: list[np.ndarray], fps: float, path: Path) -> Video:
    with write_video(path, fps, pictures[0].shape[1::-1]) as writer:
        for picture in pictures:
            writer.write(picture)
    return open_video(path)


def at_width(video: Video, width: int | None, path: Path) -> Video:
    if not width:
        return video
    size = width, 2 * round(width * video.size[1] / video.size[0] / 2)
    return encoded([resize(frame.image(), size) for frame in video.frames()], video.fps or 1, path)


def report_hidden(path: str, width: int | None, stills: int, scratch: Path) -> None:
    dataset, counts, covered, places = load_dataset(path), Counter[str](), [], []
    for video_id in dataset.videos["video_id"][:: max(1, len(dataset.videos) // stills)]:
        source, boxes = dataset.open(video_id), dataset.boxes[dataset.boxes["video_id"] == video_id]
        video = at_width(source, width, scratch / f"{len(covered)}.mp4")
        view, crop = view_of(video), find_crop(video)
        for frame, mask in altered(view, video):
            own = boxes[boxes["frame"] == frame.index]
            for x1, y1, x2, y2 in (
                own[CORNERS].to_numpy() * video.size[0] / source.size[0]
            ).round():
                inside = np.clip([x1, x2], crop.x1, crop.x2), np.clip([y1, y2], crop.y1, crop.y2)
                counts["cut"] += np.diff(inside).prod() < 0.95 * (x2 - x1) * (y2 - y1)
                if mask[int(y1) : int(y2), int(x1) : int(x2)].mean() > 0.05:
                    places.append(f"{video_id}:{frame.index}")
        counts.update(boxes=len(boxes), frames=view.tally.pictures, hidden=view.tally.hidden)
        covered.append(view.tally.covered_sum)
    print(
        f"{path}: {counts['hidden']} of {counts['frames']} frames are hidden, and grey covers "
        f"{sum(covered) / counts['frames']:.1%} on average. Of {counts['boxes']} boxes, the "
        f"networks' crop takes over 5% of {counts['cut']}, and the cover of {len(places)}:",
        *places,
    )


def lettered(clips: str, scratch: Path) -> Iterator[tuple[str, float, bool]]:
    """For each line: how long it shows, its opacity, and whether it was covered throughout."""
    dataset, rng = load_dataset(clips), np.random.default_rng(1)
    for video_id in dataset.videos["video_id"][dataset.videos["frames"] >= FRAMES]:
        frames = [frame.image() for frame in dataset.open(video_id).frames_at(range(FRAMES))]
        for (spell, shares), opacity in product(SPELLS.items(), (1, 0.5)):
            ink, shape = np.zeros(frames[0].shape[:2], np.uint8), np.array(frames[0].shape[1::-1])
            place = (rng.uniform((0.3, 0.15), (0.55, 0.85)) * shape).astype(int).tolist()
            cv2.putText(
                ink, rng.choice(NAMES), place, 0, rng.uniform(0.4, 0.9), 255, 1, cv2.LINE_AA
            )
            colour = np.full_like(frames[0], INKS[rng.integers(len(INKS))])
            weights = [(ink * (opacity * share / 255)).astype(np.float32) for share in shares]
            pictures = [
                cv2.blendLinear(colour, frame, weight, 1 - weight)
                for frame, weight in zip(frames, weights, strict=True)
            ]
            video = encoded(pictures, FPS, scratch / f"{video_id} {spell} {opacity}.mp4")
            shown = 0
            for (_, changed), share in zip(altered(view_of(video), video), shares, strict=True):
                # A covered pixel can equal the source's by chance, but not its neighbours too.
                mask = cv2.dilate(changed.view(np.uint8), np.ones((2, 2), np.uint8))
                shown += opacity * share >= LEAST_LEGIBLE_OPACITY and not mask[ink > 128].all()
            yield spell, opacity, not shown


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("error", choices=["hidden", "text"])
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--width", type=int, help="scale the videos to this width first")
    parser.add_argument("--stills", type=int, default=100, help="about how many of each set")
    given = parser.parse_args()
    for name in given.datasets:
        with tempfile.TemporaryDirectory() as folder:
            if given.error == "hidden":
                report_hidden(name, given.width, given.stills, Path(folder))
                continue
            lines = pd.DataFrame(
                lettered(name, Path(folder)), columns=["shown", "opacity", "covered"]
            )
            print(lines.groupby(["shown", "opacity"], sort=False)["covered"].agg(["sum", "count"]))
