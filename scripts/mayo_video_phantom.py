"""Learning from video scores alone, on phantom videos whose diseased frames are known.

Usage: python scripts/mayo_video_phantom.py FOLDER [KEY=VALUE ...]

Each of 200 patients has a video of 20 s. In half of them, only a tenth is diseased.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import ucmayo
from endocore.io.tables import read_table, write_table
from ucmayo.data.frame_table import counted
from ucmayo.data.phantom import FPS, make_video
from ucmayo.scoring.pooled import pool

VIDEOS, DURATION_S = 200, 20
SMALL = ["backbone=mobilenetv3_small_100.lamb_in1k", "size=128", "frames=32", f"fps={FPS}"]


def make_study(folder: Path) -> None:
    seeds = np.arange(VIDEOS)
    readers = pd.DataFrame({"patient_id": seeds, "mayo": seeds % 4, "short": seeds // 4 % 2})
    readers = readers.assign(video_id=[f"phantom-{seed}" for seed in seeds], synthetic=1)
    truth = []
    for seed, mayo, short, name, _ in readers.to_numpy():
        path = folder / "videos" / f"{name}.mp4"
        grades = make_video(path, seed, mayo, short=short, duration_s=DURATION_S)
        frames = {"frame": np.arange(len(grades)), "grade": grades, "reader": mayo, "short": short}
        truth.append(pd.DataFrame({"video_id": name} | frames))
    write_table(folder / "truth.csv", pd.concat(truth))
    write_table(folder / "readers.csv", readers)


def main(folder: Path, overrides: list[str]) -> None:
    if not (folder / "readers.csv").exists():
        make_study(folder)
    places = [f"scores={folder}/readers.csv", f"folder={folder}/videos", "min_informative_s=2"]
    settings = [f"out={folder}/run", f"features={folder}/features"]
    settings += [f"videos.{setting}" for setting in SMALL + places]
    run = ucmayo.train("video-scores", settings + overrides).model.parent

    numbers = dict.fromkeys(["frame", "grade", "reader", "short"], int)
    truth = read_table(folder / "truth.csv", {"video_id": str} | numbers)
    frames = counted(ucmayo.read_frames(run / "videos" / "frames.csv")).merge(truth)
    print(f"Informative: {frames['informative'].mean():.1%} of {len(frames)} frames")
    scores = read_table(run / "videos" / "scores.csv", {"video_id": str}, {"mayo": int})
    gradable, videos = set(scores.dropna(subset="mayo")["video_id"]), []
    for name, rows in frames[frames["informative"]].groupby("video_id"):
        if name in gradable and (pooled := pool(rows)):
            videos.append(
                rows.iloc[0][["reader", "short"]].to_dict()
                | {"model": pooled.scores["mayo"], "diseased": (rows["grade"] > 0).mean()}
                | {"attention": pooled.attention[rows["grade"] > 0].sum()}
            )
    table = pd.DataFrame(videos)
    for name, rows in {"All": table, "Short stretch": table[table["short"] == 1]}.items():
        found, ill = ucmayo.measure_agreement(rows["reader"], rows["model"]), rows["reader"] > 0
        print(f"{name}: {len(rows)} videos, kappa {found.kappa_quadratic.text()}")
        print(f"  exact {found.exact.percent()}, {found.confusion.tolist()}")
        print(
            f"  In Mayo 1-3, the diseased frames are {rows['diseased'][ill].mean():.0%} of the "
            f"informative ones, and get {rows['attention'][ill].mean():.0%} of the attention: most "
            f"of it in {(rows['attention'][ill] > 0.5).sum()} of {ill.sum()} videos."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
