"""Measures both tools beside their baselines, and prints the table of docs/speed.md.

Run it on an idle machine. It needs the `ffmpeg` command and Linux, and takes about half an hour on
two cores. Inputs are made once, in --work. This process stays small, because on Linux a child's
peak memory starts at its parent's.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

JOBS = Path(__file__).with_name("speed_jobs.py")
TOOLS = Path(sys.executable).parent
FPS = 60
CLIP_S = 30
FRAMES = CLIP_S * FPS
X264_KEYFRAMES_APART = 250
# A recorder's screen: the picture with sensor noise, and a side panel.
SCREEN = (
    "scale=1350:1080,noise=c0s=6:c0f=t,pad=1920:1080:570:0,setsar=1,"
    "drawbox=60:80:400:6:white:fill,drawbox=60:140:280:6:white:fill,format=yuv420p"
)

Row = tuple[str, str, str, str, str]  # job, ours, baseline, result, target


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float
    output: str

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def run(*command: object, **environment: str) -> Finished:
    started = time.perf_counter()
    words = list(map(str, command))
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(words)}")
    return Finished(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, output)


def job(name: str, *arguments: object) -> Finished:
    return run(sys.executable, JOBS, name, *arguments)


def ffmpeg(*arguments: object) -> None:
    run("ffmpeg", "-loglevel", "error", "-nostdin", "-y", *arguments)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.model = ["--model", options.model] if options.model else []
        self.work: Path = options.work.resolve()
        self.work.mkdir(parents=True, exist_ok=True)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self.work / name).exists():
            make(partial := self.work / f"partial-{name}")
            partial.rename(path)
        return path

    def fresh(self, name: str) -> Path:
        """A folder without finished results, which a rerun would skip."""
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def phantom(self, seconds: int, fps: int) -> Path:
        return self.made(f"phantom-{fps}.mp4", lambda p: job("make_phantom_clip", p, seconds, fps))

    def clip(self, keyframes_apart: int = X264_KEYFRAMES_APART) -> Path:
        rate = ("-b:v", "12M", "-maxrate", "12M", "-bufsize", "12M")
        codec = ("-c:v", "libx264", "-preset", "veryfast", "-g", keyframes_apart, *rate)
        return self.made(
            f"1080p60-g{keyframes_apart}.mp4",
            lambda p: ffmpeg("-i", self.phantom(CLIP_S, FPS), "-vf", SCREEN, *codec, p),
        )

    def repeated(self, clip: Path, times: int) -> Path:
        return self.made(
            f"{clip.stem}-x{times}.mp4",
            lambda path: ffmpeg("-stream_loop", times - 1, "-i", clip, "-c", "copy", path),
        )

    def yolo(self, *arguments: object) -> Finished:
        offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(self.work)}
        return run(self.options.ultralytics_python, JOBS, *arguments, **offline)

    def beside_yolo(self, command: str, out: Path, *overlays: Path) -> Iterator[Row]:
        if not self.options.ultralytics_python:
            return
        model = self.made("yolo11n_openvino_model", lambda path: self.yolo("make_yolo", path))
        # The first video fills the file cache and the graph cache.
        for video in (self.phantom(1, 1), self.clip()):
            self.fresh("out")
            ours = run(TOOLS / "deep2", command, video, *self.model, "--out", out)
            peer = self.yolo("yolo", model, video, *overlays)
        if peer.result["frames"] != FRAMES:
            sys.exit(f"YOLO read {peer.result['frames']} of {FRAMES} frames.")
        yield (
            f"`deep2 {command}`",
            f"{FRAMES / ours.seconds:.0f} frames/s",
            f"YOLO11n in OpenVINO{', `save=True`' * len(overlays)}: "
            f"{FRAMES / peer.seconds:.0f} frames/s",
            f"{peer.seconds / ours.seconds:.2f}×",
            "≥ 2×",
        )

    def predict(self) -> Iterator[Row]:
        return self.beside_yolo("predict", self.work / "out/boxes.csv")

    def detect(self) -> Iterator[Row]:
        return self.beside_yolo("detect", self.work / "out/ours", self.work / "out/peer")

    def decoding(self) -> Iterator[Row]:
        rate = FRAMES / job("decode", self.clip()).seconds
        yield "Decoding alone, with PyAV", "", f"{rate:.0f} frames/s", "", ""

    def retinanet(self) -> Iterator[Row]:
        video, frames = self.clip(), self.options.retinanet_frames
        model = self.made("retinanet", lambda path: job("make_retinanet", path))
        ours = job("our_retinanet", video, frames, model).result["seconds"]
        eager = job("eager_retinanet", video, frames).result["seconds"]
        yield (
            f"RetinaNet ResNet-50, 640 px, first {frames} frames",
            f"{frames / ours:.2f} frames/s",
            f"Eager torchvision: {frames / eager:.2f} frames/s",
            f"{eager / ours:.1f}×",
            "≥ 3×",
        )

    def ucmayo(self) -> Iterator[Row]:
        minutes, apart = self.options.ucmayo_minutes, self.options.ucmayo_keyframes
        video = self.repeated(self.clip(apart), minutes * 60 // CLIP_S)
        model = self.made("scorer", lambda path: job("make_scorer", path))
        for scored in (self.phantom(1, 1), video):  # the first fills the graph cache
            ours = run(
                TOOLS / "ucmayo", "score", scored, "--model", model, "--out", self.fresh("scores")
            )
        eager = job("eager_inceptions", video, FPS)
        yield (
            f"`ucmayo score`, {minutes} minutes, keyframes up to {apart} frames apart",
            f"{ours.seconds:.0f} s",
            f"OpenCV, eager networks: {eager.seconds:.0f} s",
            f"{eager.seconds / ours.seconds:.1f}×",
            "≥ 3×",
        )

    def ap50(self) -> Iterator[Row]:
        if self.options.val:
            found = job("ap50s", self.options.val, self.options.model or "starter").result
            yield (
                f"AP50 on the val split of {self.options.val.name}",
                f"{found['precision']}: {found['fast']:.4f}",
                f"fp32: {found['full']:.4f}",
                f"{found['fast'] - found['full']:+.4f}",
                "≥ -0.005",
            )

    def grades(self) -> Iterator[Row]:
        if self.options.mayo_model and self.options.mayo_pictures:
            pictures = self.options.mayo_pictures
            found = job("changed_grades", pictures, self.options.mayo_model).result
            yield (
                f"Mayo grades of {pictures.name}",
                f"{found['precision']}: {found['changed']} of {found['pictures']} change",
                "fp32",
                f"{found['changed'] / found['pictures']:.1%}",
                "≤ 1%",
            )

    def live(self) -> Iterator[Row]:
        video = self.made(
            "1080p30.mp4",
            lambda path: ffmpeg("-itsscale", 2, "-i", self.clip(), "-c", "copy", path),
        )
        command = [TOOLS / "deep2", "live", video, *self.model, "--json"]
        command += ["--threshold", "0.5", "--out", self.fresh("live")]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            while "http://" not in (line := process.stderr.readline()):
                sys.stderr.write(line)
                if not line:
                    sys.exit("`deep2 live` failed.")
            _pull_frames(line.split()[1])
            found = json.loads(process.communicate()[0])
        yield (
            "`deep2 live`, 1080p30, frame to box",
            f"{found['frames_scored']} of {found['frames']} frames scored, "
            f"median {found['delay_ms_p50']:.0f} ms",
            "",
            f"95% within {found['delay_ms_p95']:.0f} ms",
            "< 50 ms",
        )


def _pull_frames(url: str) -> None:
    """Fetch frames as the page does, so that the cost of showing them is in the delay."""
    address, number = urlsplit(url), 0
    connection = HTTPConnection(address.netloc)
    with suppress(ConnectionError, HTTPException):
        while True:
            connection.request("GET", f"{address.path}frame?after={number}")
            answer = connection.getresponse()
            answer.read()
            number = json.loads(answer.headers["X-State"])["number"]


ROWS = ("predict", "detect", "decoding", "retinanet", "ucmayo", "ap50", "grades", "live")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--work", type=Path, default=Path("runs/speed"))
    parser.add_argument("--model", help="a detector to measure in place of the starter")
    parser.add_argument("--ultralytics-python", help="the Python of the peer's own environment")
    parser.add_argument("--val", type=Path, help="a dataset with a val split, for `ap50`")
    parser.add_argument("--mayo-model", type=Path, help="a trained scorer, for `grades`")
    parser.add_argument("--mayo-pictures", type=Path, help="a folder of stills, for `grades`")
    parser.add_argument("--retinanet-frames", type=int, default=16)
    parser.add_argument("--ucmayo-minutes", type=int, default=10)
    parser.add_argument("--ucmayo-keyframes", type=int, default=X264_KEYFRAMES_APART)
    bench = Bench(parser.parse_args())
    print("| Job | Ours | Baseline | Result | Target |\n|---|---|---|---|---|")
    for name in bench.options.rows:
        rows = list(getattr(bench, name)())
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
        if not rows:
            print(f"Skipped `{name}`, whose options were not given.", file=sys.stderr)


if __name__ == "__main__":
    main()
