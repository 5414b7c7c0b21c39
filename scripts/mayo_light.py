"""How many pictures the white-light check leaves out, as they are and tinted like narrow band.

Usage: python scripts/mayo_light.py FOLDER...

The limit is that of a model of real pictures that has learnt no wider one.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from endocore.crop import find_crop
from endocore.preprocess import Letterbox
from endocore.video import open_video
from ucmayo.data.picture_folders import pictures_under
from ucmayo.models.light import is_white_light

TINTS = {"as is": (1, 1, 1, 0), "brown": (0.7, 1.05, 0.85, 0), "green": (0.5, 1.2, 1.2, 0)}
MOST_PICTURES = 300

for folder in map(Path, sys.argv[1:]):
    paths = pictures_under(folder)
    videos = map(open_video, paths[:: -(-len(paths) // MOST_PICTURES)])
    squares = [Letterbox(find_crop(video), 256).apply(next(video.frames())) for video in videos]
    left_out = {
        name: np.mean([not is_white_light(cv2.multiply(square, gains)) for square in squares])
        for name, gains in TINTS.items()
    }
    print(folder.name, len(squares), *(f"{name} {share:.1%}" for name, share in left_out.items()))
