"""The time from LIMUC's download to a score, on made-up files of its size and layout.

Usage: python scripts/mayo_limuc_speed.py [--files 11276]

Making the files (300 kB each) is not timed. Run it twice if the backbone is not downloaded yet.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import ucmayo
from endocore.phantom import Scene
from endocore.runtime.benchmark import peak_memory_mb
from ucmayo.data.phantom import colitis_wall, make_video

LIMUC_FILES, FILES_A_PATIENT, SIZE = 11276, 20, (352, 288)


def make_limuc(folder: Path, files: int) -> None:
    for patient, first in enumerate(range(0, files, FILES_A_PATIENT)):
        grade, count = patient % 4, min(FILES_A_PATIENT, files - first)
        scene = Scene(
            np.random.default_rng(patient), count, 0.3, SIZE, colitis_wall(patient, grade)
        )
        split = "test_set" if patient % 7 == 6 else "train_and_validation_sets"
        (folder / split / f"Mayo {grade}").mkdir(parents=True, exist_ok=True)
        for index in range(count):
            path = folder / split / f"Mayo {grade}" / f"UC_patient_{patient}_{index}.bmp"
            Image.fromarray(scene.mask(scene.render(index))).save(path)


def timed(name: str, work: Callable[[], object]) -> float:
    wall, processor = time.perf_counter(), time.process_time()
    work()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"{name}: {wall:.0f} s, {processor:.0f} s of processor time")
    return processor


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=LIMUC_FILES)
    files = parser.parse_args().files
    with TemporaryDirectory() as name, chdir(name):
        make_limuc(Path("data/limuc"), files)
        make_video(Path("video.mp4"), LIMUC_FILES, mayo=2)
        seconds = timed("train", lambda: ucmayo.train("no-gpu"))
        timed("score", lambda: ucmayo.score_videos("video.mp4"))
    print(f"{seconds / files:.3f} s of processor time a file, {peak_memory_mb():.0f} MB at most")
