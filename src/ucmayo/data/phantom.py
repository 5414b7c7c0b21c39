"""Synthetic colitis: graded stills, and videos whose worst segment is known."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator
from PIL import Image

from endocore.io.files import atomic_path
from endocore.io.tables import write_table
from endocore.parallel.lanes import in_order, usable_cores
from endocore.phantom import (
    Scene,
    add_bubbles,
    add_stool,
    defocus,
    make_wall,
    motion_blur,
    smooth_noise,
)
from endocore.video import write_video
from ucmayo.rule import GRADES

SIZE = (160, 128)
FPS = 2
DURATION_S = 80
_STILLS_PER_GRADE = 3

_SPOILERS: tuple[Callable[[np.ndarray, Generator], np.ndarray], ...] = (
    lambda picture, rng: defocus(picture, rng.uniform(3, 6)),
    lambda picture, rng: motion_blur(picture, rng.uniform(18, 40), rng.uniform(0, np.pi)),
    lambda picture, rng: add_stool(picture, rng, rng.uniform(0.75, 0.95)),
    lambda picture, rng: defocus(add_bubbles(picture, rng, 150), 1),
    lambda picture, rng: cv2.convertScaleAbs(picture, alpha=rng.uniform(0.06, 0.14)),
    lambda picture, rng: cv2.convertScaleAbs(defocus(picture, 1), alpha=rng.uniform(3, 5), beta=40),
    lambda picture, rng: cv2.multiply(defocus(picture, 14), (1.15, 0.55, 0.5, 0)),
)


def _paint(wall: np.ndarray, colour: tuple[int, int, int], opacity: np.ndarray) -> np.ndarray:
    opacity = opacity.clip(0, 1)
    return cv2.blendLinear(np.full_like(wall, colour), wall, opacity, 1 - opacity)


def colitis_wall(seed: int, grade: int) -> np.ndarray:
    """One patient's mucosa at a grade: vessels fade and redness grows, then erosions, then ulcers.

    Severity varies within a grade, and healthy colour between patients.
    """
    rng = np.random.default_rng([seed, grade])
    severity = max(0.0, grade + rng.uniform(-0.25, 0.25))
    wall = make_wall(np.random.default_rng(seed), vessels=max(0.0, 1 - 0.6 * severity))

    def noise(grain: float) -> np.ndarray:
        return smooth_noise(rng, (wall.shape[0], wall.shape[1]), grain)

    redness = min(severity, 2.4) * (0.17 + 0.07 * noise(16) + 0.04 * noise(3))
    wall = _paint(wall, (190, 45, 45), redness)
    if grade >= 2:
        wall = _paint(wall, (238, 218, 190), 3 * (noise(4) - 2.2 + 0.2 * severity))
    if grade == 3:
        ulcers = noise(20) - 2.0 + 0.3 * severity
        wall = _paint(wall, (115, 10, 18), 2.5 * (noise(14) - 0.9))
        wall = _paint(_paint(wall, (165, 25, 30), 3 * ulcers + 1.3), (232, 220, 170), 4 * ulcers)
    return wall


def _patient_stills(folder: Path, seed: int) -> list[dict[str, object]]:
    walls, grades = [colitis_wall(seed, grade) for grade in GRADES], GRADES * _STILLS_PER_GRADE
    scene = Scene(np.random.default_rng(seed), len(grades), 0.3, SIZE, walls[0])
    rows = []
    for index, grade in enumerate(grades):
        name = f"{seed}-{index}.png"
        with atomic_path(folder / name) as path:
            Image.fromarray(scene.mask(scene.render(index, walls[grade]))).save(path)
        rows.append({"path": name, "mayo": grade, "patient_id": seed, "synthetic": 1})
    return rows


def make_stills(folder: Path, seeds: Iterable[int]) -> Path:
    """Gradable stills of every grade for each seed's patient. Returns their labels table."""
    patients = in_order(partial(_patient_stills, folder), seeds, usable_cores())
    write_table(folder / "labels.csv", pd.DataFrame(row for rows in patients for row in rows))
    return folder / "labels.csv"


def make_video(
    path: Path,
    seed: int,
    mayo: int,
    blurred: bool = False,
    *,
    short: bool = False,
    duration_s: int | None = None,
) -> np.ndarray:
    """A withdrawal that worsens up to `mayo` for its last 20% to 60%, a third of it spoilt.

    A `short` one is healthy but for a clear tenth of its length. Returns each frame's grade.
    """
    rng, frames = np.random.default_rng([seed, len(GRADES)]), (duration_s or DURATION_S) * FPS
    onsets = np.sort(rng.uniform(0, 1, mayo))
    onsets *= rng.uniform(0.4, 0.8) / onsets.max(initial=1e-9)
    grades = np.searchsorted(onsets, np.arange(frames) / frames)
    if short:
        grades = mayo * np.roll(np.arange(frames) < frames / 10, rng.integers(frames * 9 // 10))
    walls = {grade: colitis_wall(seed, grade) for grade in set(grades.tolist())}
    scene = Scene(rng, frames, FPS, SIZE, walls[mayo])
    spell = 2 * FPS
    is_spoilt = rng.permutation(-(-frames // spell)) < frames / spell / 3
    spoilers = rng.integers(len(_SPOILERS), size=len(is_spoilt))
    with write_video(path, FPS, SIZE) as writer:
        for index, grade in enumerate(grades):
            picture = scene.render(index, walls[grade])
            if blurred or (is_spoilt[index // spell] and not (short and grade)):
                picture = _SPOILERS[0 if blurred else spoilers[index // spell]](picture, rng)
            writer.write(scene.mask(picture))
    return grades


def make_videos(folder: Path, seeds: Iterable[int]) -> Path:
    """A video for each seed, with the four scores in turn. Returns the table of true scores."""
    rows = [
        {"video_id": f"phantom-{seed}", "mayo": seed % len(GRADES), "patient_id": seed}
        for seed in seeds
    ]
    table = pd.DataFrame(rows).assign(synthetic=1)
    paths = [folder / f"{video_id}.mp4" for video_id in table["video_id"]]
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(make_video, paths, table["patient_id"], table["mayo"]))
    write_table(folder / "readers.csv", table)
    return folder / "readers.csv"
