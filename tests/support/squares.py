"""Stills of a bright square on a red wall, which train in no time."""

import cv2
import numpy as np
import pandas as pd


def square_stills(folder, splits, seed=0, **columns):
    """A native dataset with this many stills in each split, of which every second is polyp-free."""
    folder.mkdir(parents=True)
    rng, videos, boxes = np.random.default_rng(seed), [], []
    for split, count in splits.items():
        for number in range(count):
            name = f"{split or 'still'}-{number}"
            texture = cv2.resize(rng.uniform(0.6, 1, (16, 16)), (64, 64))
            picture = (texture[..., None] * [70, 90, 220]).astype(np.uint8)
            if number % 2 == 0:
                x, y = rng.integers(8, 36, 2)
                picture[y : y + 20, x : x + 20] = (170, 220, 255)
                boxes.append((name, 0, 1, x, y, x + 20, y + 20))
            cv2.imwrite(str(folder / f"{name}.png"), picture)
            videos.append((name, f"{name}.png", split))
    table = pd.DataFrame(videos, columns=["video_id", "path", "split"]).assign(**columns)
    table.to_csv(folder / "videos.csv", index=False)
    header = ["video_id", "frame", "polyp_id", "x1", "y1", "x2", "y2"]
    pd.DataFrame(boxes, columns=header).to_csv(folder / "boxes.csv", index=False)
    return folder
