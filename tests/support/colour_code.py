"""Videos whose grades are a colour code, which the fixture `graded` reads."""

import cv2
import numpy as np

from endocore.video import write_video

GREEN_OF = {None: 10, 0: 50, 1: 90, 2: 130, 3: 170}


def record(path, seconds, fps=4, seed=0, wall=None):
    """A second of picture for each grade, beside a panel whose blue mark stands for a name."""
    rng = np.random.default_rng(seed)
    with write_video(path, fps, (160, 96)) as writer:
        for index in range(int(len(seconds) * fps)):
            frame = np.zeros((96, 160, 3), np.uint8)
            frame[4:92, 56:156] = (220, GREEN_OF[seconds[int(index / fps)]], 40)
            frame[4:92, 56:156, 0] = cv2.resize(rng.uniform(185, 255, (8, 8)), (100, 88))
            if wall is not None:  # reports show only what looks like tissue
                code = frame[40:56, 98:114].copy()
                frame[4:92, 56:156] = np.roll(wall, 7 * index, (0, 1))[:88, :100]
                frame[40:56, 98:114] = code
            frame[10:22, 6:40] = (0, 0, 255)
            writer.write(frame)
    return path
