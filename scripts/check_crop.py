"""Measure how much of each annotated box the automatic crop keeps.

python scripts/check_crop.py data/kvasir-seg data/cvc-clinicdb data/polypgen-clips
"""

import sys

import numpy as np

from deep2.data import load_dataset
from endocore.crop import find_crop


def shares_kept(path: str) -> np.ndarray:
    dataset = load_dataset(path)
    shares = []
    for video_id, rows in dataset.boxes.groupby("video_id"):
        crop = find_crop(dataset.open(video_id))
        corners = rows[["x1", "y1", "x2", "y2"]].to_numpy(float).reshape(-1, 2, 2)
        kept = corners.clip((crop.x1, crop.y1), (crop.x2, crop.y2))
        shares.append((np.diff(kept, axis=1) / np.diff(corners, axis=1)).prod(axis=(1, 2)))
    return np.concatenate(shares)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        shares = shares_kept(path)
        cut = (shares < 0.95).sum()
        print(f"{path}: {len(shares)} boxes, {cut} lose over 5%, least kept {shares.min():.1%}")
