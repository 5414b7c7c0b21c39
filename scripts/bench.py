"""Time both tools as whole processes, beside their peers, and print a table of medians.

    python scripts/bench.py WORK --clips FOLDER [--only JOB...]

A job's lines take turns, so that a busy moment meets them all alike. A first round, which fills
the caches, is not counted. Each ratio is to the first row of its group. Inputs are made once, and
stay in WORK. Run it on an idle Linux or macOS machine that has the `ffmpeg` command.

This process stays small, because on Linux a child's peak memory starts at its parent's.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

# A line runs in an empty folder, where `../NAME` is what the input or job NAME wrote. It starts
# with a tool, with `make` for bench_inputs.py, or with `peer` or `yolo` for bench_peers.py.
INPUTS = {
    "real": "make screen_of_clips {clips} {seconds}",
    "phantom": "make screen_of_phantom {seconds}",
    "yolo11n": "yolo export_yolo",
    "inceptions": "make inceptions",
    "paper": "make study 1",
    "limuc-files": "make limuc {scale}",
    "study": "make study {share}",
    "second-reader": "make second_reader ../study",
    "clips": "make clips {scale}",
    "procedure": "make procedure {scale}",
    "configs": "make configs {scale}",
    "colitis-tables": "make colitis_tables {scale}",
    "graded-stills": "make graded_stills {scale}",
    "no-gpu": "ucmayo train --config no-gpu data.0.path=../graded-stills/labels.csv out=scorer",
}

YOLO = "yolo yolo ../yolo11n ../{video}/60.mp4"
VIDEOS = ["real", "phantom"]
# Each of these runs on each of those.
BESIDE_PEERS = {
    "predict": [
        "deep2 predict ../{video}/60.mp4 --out boxes.csv",
        YOLO,
        "peer decode ../{video}/60.mp4",
    ],
    "detect": ["deep2 detect ../{video}/60.mp4 --out out", f"{YOLO} overlay"],
    "score": [
        "ucmayo score ../{video}/looped.mp4 --model ../inceptions --out out",
        "peer eager_inceptions ../{video}/looped.mp4",
    ],
    "score-no-gpu": ["ucmayo score ../{video}/looped.mp4 --model ../no-gpu/scorer/model --out out"],
    "score-starter": ["ucmayo score ../{video}/60.mp4 --out out"],
    "live": ["deep2 live ../{video}/30.mp4 --threshold 0.5 --json --out out"],
}

VIDEO = "../procedure/videos/test-000.mp4"
STORED = "--predictions ../clips/predictions.csv --split all --threshold 0.5 --k 2 --n 3 --out out"
TRAINING = "--config ../configs/detector.yaml data.train.0=../clips data.val.0=../clips"
READS = "--frames ../colitis-tables/frames.csv --readers ../colitis-tables/readers.csv --out out"
GRADER = "--model ../mayo-train/run/model"
# Each of these runs on a small input and on one ten times as large.
GROWING = {
    "check": "deep2 data check ../clips",
    "show": "deep2 data show ../clips",
    "merge": "deep2 data merge ../study ../second-reader --out out",
    **{
        f"to-{to}": f"deep2 data convert ../clips --to {to} --out out"
        for to in ("native", "coco", "yolo", "cvat", "label-studio")
    },
    "eval": "deep2 eval ../study --predictions ../study/predictions.csv --out out",
    "eval-pictures": f"deep2 eval ../clips {STORED}",
    "compare": "deep2 compare ../study ../study/predictions.csv ../second-reader/predictions.csv",
    "review": f"deep2 review ../clips {STORED} --with-polyps",
    "predict-long": f"deep2 predict {VIDEO} --out out.csv",
    "detect-long": f"deep2 detect {VIDEO} --out out",
    "live-long": f"deep2 live {VIDEO} --json --out out",
    "mine": "deep2 mine ../clips --out out",
    "train": f"deep2 train {TRAINING}",
    "cross-validate": f"deep2 cross-validate {TRAINING} --folds 2",
    "size-curve": f"deep2 size-curve {TRAINING} --fraction 0.5",
    "mayo-train": "ucmayo train --config ../configs/grader.yaml "
    "data.0.path=../graded-stills/labels.csv",
    "mayo-score-long": f"ucmayo score {VIDEO} {GRADER} --fps 5 --out out",
    "mayo-score-many": f"ucmayo score ../clips/videos {GRADER} --min-informative 1 --out out",
    "mayo-replay": "ucmayo score --frames ../colitis-tables/frames.csv --out out",
    "mayo-calibrate": f"ucmayo calibrate {READS} --no-store",
    "mayo-eval": f"ucmayo eval {READS}",
    "mayo-compare": f"ucmayo compare {READS} --rate 1 --rate 0.5",
    "mayo-trial": "ucmayo trial ../colitis-tables/visits.csv --scores ../colitis-tables/scores.csv "
    "--baseline week-0 --control placebo --out out",
}
# These take minutes, so they run only when named. The larger scale is the size of the real study.
LONG = {
    "limuc": "ucmayo train --config no-gpu data.0.path=../limuc-files",
    "video-scores": "make video_grader {scale}",
}
ONCE = {
    "help": "deep2 --help",
    "mayo-help": "ucmayo --help",
    "eval-paper": "deep2 eval ../paper --predictions ../paper/predictions.csv --out out",
}
ALONE = GROWING | LONG | ONCE
YOLO_OFFLINE = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": "."}


def command_of(line: str, scale: int, python: Path, options: argparse.Namespace) -> list[str]:
    """The words of a line's process. `python` says whose installation of the tools runs."""
    values = vars(options) | {"scale": scale, "share": scale / 50}
    first, *words = (word.format(**values) for word in line.split())
    here = Path(__file__).resolve().parent
    start = {
        "make": [sys.executable, here / "bench_inputs.py"],
        "peer": [sys.executable, here / "bench_peers.py"],
        "yolo": [options.yolo_python, here / "bench_peers.py"],
    }
    return [*map(str, start.get(first, [python.with_name(first)])), *words]


def run(
    name: str, line: str, scale: int, python: Path, options: argparse.Namespace
) -> dict[str, float]:
    """One process's seconds, processor seconds and peak MB, and any figures that it prints last."""
    folder = options.work / f"scale-{scale}" / name
    for needed in re.findall(r"\.\./([\w-]+)", line):
        if not folder.with_name(f"{needed}.done").exists():
            run(needed, (INPUTS | ALONE)[needed], scale, Path(sys.executable), options)
    done, log = folder.with_suffix(".done"), folder.with_suffix(".log")
    done.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command, environment = command_of(line, scale, python, options), os.environ | YOLO_OFFLINE
    with log.open("w") as printed:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=printed, stderr=subprocess.PIPE, text=True
        )
        said = []
        for text in process.stderr:
            said.append(text)
            if line.startswith("deep2 live") and (page := re.search(r"http://\S+", text)):
                watch_page(page[0])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"Failed in {folder}: {' '.join(command)}\n{''.join(said[-20:])}")
    done.touch()
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    cost = {"wall": seconds, "processor": usage.ru_utime + usage.ru_stime, "peak": peak_mb}
    figures = (
        json.loads(found[0]) if (found := re.search(r"(?ms)^\{.*\}$", log.read_text())) else {}
    )
    shown = ("frames", "frames_scored", "delay_ms_p50", "delay_ms_p95", "learning_s")
    return cost | {key: figures[key] for key in shown if key in figures}


def watch_page(url: str) -> None:
    """Fetch frames as live's page does, so that the cost of showing them is in the delay."""
    address, number = urlsplit(url), 0
    connection = HTTPConnection(address.netloc)
    with suppress(ConnectionError, HTTPException):
        while True:
            connection.request("GET", f"{address.path}frame?after={number}")
            answer = connection.getresponse()
            answer.read()
            number = json.loads(answer.headers["X-State"])["number"]


def compare(
    name: str, title: str, lines: list[tuple[str, int]], options: argparse.Namespace
) -> None:
    """Run (line, scale) pairs in turns, and print a row of medians for each."""
    sides = {}
    for line, scale in lines:
        label = " ".join(line.split()[:2]) + f", ×{scale}" * (scale > 1)
        if options.yolo_python or not line.startswith("yolo"):
            sides[label] = (line, scale, Path(sys.executable))
        if options.against and line.startswith(("deep2", "ucmayo")):
            sides[f"{label}, other release"] = (line, scale, options.against)
    rounds = [
        {label: run(name, *side, options) for label, side in sides.items()}
        for _ in range(1 + options.rounds)
    ][1:]
    first = None
    for label in sides:
        runs = [one[label] for one in rounds]
        middle = {key: median(one[key] for one in runs) for key in runs[0]}
        wall, processor, peak = (middle.pop(key) for key in ("wall", "processor", "peak"))
        first, walls = first or wall, [one["wall"] for one in runs]
        figures = ", ".join(f"{key} {value:.0f}" for key, value in middle.items())
        print(
            f"| {title} | {label} | {wall:.2f} ({min(walls):.2f}–{max(walls):.2f}) "
            f"| {wall / first:.2f} | {processor:.2f} | {peak:,.0f} | {figures} |",
            flush=True,
        )


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).absolute()  # not resolved, since an environment's Python is a link

    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    jobs = [*BESIDE_PEERS, *ALONE]
    parser.add_argument("work", type=absolute)
    parser.add_argument("--clips", type=absolute, help="a folder of real colonoscopy clips")
    parser.add_argument("--only", nargs="+", choices=[*jobs, "growth"], default=list(BESIDE_PEERS))
    parser.add_argument("--videos", nargs="+", choices=VIDEOS, default=VIDEOS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30, help="the length of a new timed video")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--yolo-python", type=absolute, help="the Python that has Ultralytics")
    parser.add_argument("--against", type=absolute, help="the Python that has another release")
    options = parser.parse_args()
    names = [one for name in options.only for one in (GROWING if name == "growth" else [name])]
    if not options.clips and set(names) & set(BESIDE_PEERS):
        parser.error("the timed video is made from real clips, so give their folder as --clips")
    print("| Job | Process | Seconds (range) | Ratio | Processor, s | Peak, MB | Reported |")
    print("|---" * 7 + "|")
    for name in names:
        if name in BESIDE_PEERS:
            for video in options.videos:
                lines = [(line.replace("{video}", video), 1) for line in BESIDE_PEERS[name]]
                compare(name, f"{name}, {video}", lines, options)
        else:
            scales = [1] if name in ONCE else options.scales
            compare(name, name, [(ALONE[name], scale) for scale in scales], options)


if __name__ == "__main__":
    main()
