"""Measure how much of the annotated polyps the network's crop keeps, and how much people are shown.

python scripts/check_crop.py data/kvasir-seg data/cvc-clinicdb data/polypgen-clips
"""

import sys

import numpy as np
import pandas as pd

from deep2.data import load_dataset
from endocore.crop import find_crop
from endocore.image.view import view_of


def measure(path: str) -> pd.DataFrame:
    """For each box: the shares of it that are kept and shown, and whether its frame is hidden."""
    dataset, rows = load_dataset(path), []
    splits = dataset.videos.set_index("video_id")["split"]
    for video_id, boxes in dataset.boxes.sort_values("frame").groupby("video_id"):
        video = dataset.open(video_id)
        crop, view = find_crop(video), view_of(video)
        corners = boxes[["x1", "y1", "x2", "y2"]].to_numpy(float).reshape(-1, 2, 2)
        for frame, box in zip(video.frames_at(boxes["frame"]), corners, strict=True):
            area = np.diff(box, axis=0).prod()
            kept = np.diff(box.clip((crop.x1, crop.y1), (crop.x2, crop.y2)), axis=0).prod()
            source = frame.region(view.crop, view.size)
            # Black that stays black, as in the picture's corners, is not lost.
            same = (view.picture(frame) == source).all(axis=2) | (source.max(axis=2) < 24)
            x1, y1, x2, y2 = view.on_picture(box)[0].astype(int)
            shares = kept / area, same[y1:y2, x1:x2].mean(), same.mean()
            rows.append((splits[video_id], *shares, not view.shows(frame)))
    return pd.DataFrame(rows, columns=["split", "kept", "box_shown", "picture_shown", "hidden"])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        for split, boxes in measure(path).groupby("split"):
            shown = boxes[~boxes["hidden"]]
            print(
                f"{path} {split}: {len(boxes)} boxes. The crop takes over 5% of "
                f"{(boxes['kept'] < 0.95).sum()}, and keeps at least {boxes['kept'].min():.1%}. "
                f"{boxes['hidden'].sum()} are in hidden frames. Of the others, on average "
                f"{shown['box_shown'].mean():.1%} of the box is shown, and "
                f"{shown['picture_shown'].mean():.1%} of the picture."
            )
