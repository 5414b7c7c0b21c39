"""Time `deep2 eval` on made-up data of the paper's size, beside `pandas.read_csv`.

    python scripts/bench_eval.py FOLDER [--scales 0.1 1] [-- further options of deep2 eval]

Scale 1 is 1,393 videos, 33 million frames and 6 million boxes, nearly each with its own score.
The data is written into FOLDER once (350 MB). Evaluation is timed as a whole process, from start-up
to the written report; `read_csv` is timed alone, without start-up.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.ranges import expand

VIDEOS, PATIENTS, POLYPS, FRAMES, BOXES = 1393, 1181, 956, 33_000_000, 6_000_000
CORNERS = ["x1", "y1", "x2", "y2"]


def write_study(folder: Path, scale: float) -> None:
    random = np.random.default_rng(0)
    videos, polyps, boxes = (round(count * scale) for count in (VIDEOS, POLYPS, BOXES))
    ids = np.array([f"video{number:04d}" for number in range(videos)])
    shares = random.uniform(0.5, 1.5, videos)
    lengths = (shares / shares.sum() * FRAMES * scale).round().astype(int)

    home = random.integers(videos, size=polyps)
    shown = random.lognormal(6.3, 1.6, polyps).clip(1, 9000).astype(int)
    first = random.integers(lengths[home] - shown)
    centres, sides = random.uniform(200, 800, (polyps, 2)), random.uniform(30, 150, (polyps, 1))
    place = np.hstack([centres - sides, centres + sides])
    polyp, frame = expand(first, first + shown)
    # As in the paper, a polyp is boxed in about 85 of its frames.
    drawn = (frame - first[polyp]) % np.maximum(shown // 85, 1)[polyp] == 0
    truth = pd.DataFrame({"video_id": ids[home[polyp]], "frame": frame, "polyp_id": polyp})
    truth[CORNERS] = place[polyp].round()

    seen = random.random(len(frame)) < 0.8
    skill = random.normal(0.5, 1.2, polyps)[polyp[seen]]
    true = truth[seen].drop(columns="polyp_id").assign(score=random.normal(skill, 1))
    true[CORNERS] += random.normal(0, 6, (len(true), 4))
    bursts = random.geometric(0.25, boxes)
    burst, step = (part[: boxes - len(true)] for part in expand(np.zeros(boxes, int), bursts))
    video = random.integers(videos, size=burst[-1] + 1)
    start = random.integers(lengths[video] - 100)
    false = pd.DataFrame({"video_id": ids[video[burst]], "frame": start[burst] + step})
    corner = random.uniform(0, 900, (len(false), 2))
    false[CORNERS] = np.hstack([corner, corner + random.uniform(30, 150, corner.shape)])
    false["score"] = random.normal(random.normal(-3, 1, len(video))[burst], 0.5)
    found = pd.concat([true, false]).sort_values(["video_id", "frame"])
    found["score"] = 1 / (1 + np.exp(-found["score"]))

    folder.mkdir(parents=True, exist_ok=True)
    patients = np.arange(videos) % round(PATIENTS * scale)
    sites = random.choice(["north", "south", "east"], videos)
    pd.DataFrame(
        {"video_id": ids, "patient_id": patients, "fps": 30, "frames": lengths, "site": sites}
    ).to_csv(folder / "videos.csv", index=False)
    pd.DataFrame(
        {
            "video_id": ids[home],
            "polyp_id": np.arange(polyps),
            "first_frame": first,
            "last_frame": first + shown - 1,
            "endoscopist_detected": (random.random(polyps) < shown / 300).astype(int),
            "histology": random.choice(["adenoma", "hyperplastic"], polyps),
            "size_mm": random.integers(2, 20, polyps),
        }
    ).to_csv(folder / "polyps.csv", index=False)
    truth[drawn].to_csv(folder / "boxes.csv", index=False)
    found = found.round(dict.fromkeys(CORNERS, 2) | {"score": 8})
    found.to_csv(folder / "predictions.csv", index=False)


def time_reading(path: Path) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    pd.read_csv(path)
    return time.perf_counter() - wall, time.process_time() - cpu


def time_evaluation(folder: Path, options: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak GB."""
    command = [Path(sys.executable).with_name("deep2"), "eval", folder, *options]
    command += ["--predictions", folder / "predictions.csv", "--out", folder / "results"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("deep2 eval failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 1])
    arguments, options = parser.parse_known_args()
    rows = {}
    for scale in arguments.scales:
        folder = arguments.folder / f"scale-{scale:g}"
        # A child inherits its parent's peak memory, so the large tables stay out of this process.
        with ProcessPoolExecutor(1, get_context("spawn")) as worker:
            if not (folder / "predictions.csv").exists():
                worker.submit(write_study, folder, scale).result()
            read_wall, read_cpu = min(worker.map(time_reading, [folder / "predictions.csv"] * 3))
        further = [word for word in options if word != "--"]
        wall, cpu, peak = min(time_evaluation(folder, further) for _ in range(3))
        rows[f"scale {scale:g}"] = {
            "read_csv, best of 3, wall s": read_wall,
            "read_csv, CPU s": read_cpu,
            "eval, best of 3, wall s": wall,
            "eval, CPU s": cpu,
            "eval / read_csv, wall": wall / read_wall,
            "eval / read_csv, CPU": cpu / read_cpu,
            "peak memory, GB": peak,
            "report.html, MB": (folder / "results/report.html").stat().st_size / 1e6,
            "curve.csv, MB": (folder / "results/curve.csv").stat().st_size / 1e6,
        }
    table = pd.DataFrame(rows)
    if len(rows) > 1:
        table["last / first"] = table.iloc[:, -1] / table.iloc[:, 0]
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
