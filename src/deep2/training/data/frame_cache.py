"""Cropped and scaled training frames on disk, so that no step has to seek in a video."""

import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from copy import copy
from dataclasses import astuple, dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from threading import Event

import cv2
import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from endocore.code_key import logic_key
from endocore.crop import find_crop
from endocore.errors import InputError
from endocore.io.files import atomic_path, key_of, read_json, remove_unfinished, write_json
from endocore.parallel.lanes import in_order
from endocore.preprocess import Letterbox
from endocore.progress import progress
from endocore.training.devices import cores_while_others_wait
from endocore.video import Crop, Frame, Video
from endocore.video.base import spread

# Colour keeps its full resolution, since a polyp often differs from its wall in little else.
_FULL_COLOUR = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444


logger = logging.getLogger(__name__)

# On real frames, either differs from the picture by about one level in 255. Large pictures hold
# less detail in each pixel, and the lower quality more than halves their bytes.
FINE_QUALITY, LARGE_QUALITY, LARGE_SIDE = 98, 90, 512
# A stopped build loses at most these many frames of each video that it was reading.
FRAMES_IN_A_PACK = 256
SAMPLED_FRAMES = 48
# For the sample's error, and for the run's checkpoints.
SPARE_SHARE = 0.1
# A video's folder with its lock, its crop and the rest of a disk block.
_BYTES_PER_VIDEO = 12_288


def as_jpeg(picture: np.ndarray, quality: int) -> np.ndarray:
    options = (cv2.IMWRITE_JPEG_QUALITY, quality, *_FULL_COLOUR)
    return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1]


def write_pack(folder: Path, frames: np.ndarray, jpegs: Sequence[np.ndarray]) -> None:
    edges = np.cumsum([0, *map(len, jpegs)])
    index = np.column_stack([frames, edges[:-1], edges[1:]])
    with atomic_path(folder / f"frames-{key_of(frames)}.safetensors") as partial:
        partial.write_bytes(save({"index": index, "jpegs": np.concatenate(jpegs)}))


def _read(pack: Path, name: str, part: slice) -> np.ndarray:
    try:
        with safe_open(pack, "numpy") as file:
            return file.get_slice(name)[part]
    except (SafetensorError, FileNotFoundError) as error:
        raise _damaged(pack) from error


def _damaged(pack: Path) -> InputError:
    return InputError(f"{pack}: damaged or gone. Delete it if it is there, and add --resume.")


@dataclass(frozen=True)
class Packs:
    """The index of one video's cached frames.

    `frames` rise. For each, `places` has the number of its file and its bytes' span there.
    """

    files: list[Path]
    frames: np.ndarray
    places: np.ndarray

    @classmethod
    def in_folder(cls, folder: Path) -> "Packs":
        files, rows = list(folder.glob("frames-*.safetensors")), [np.zeros((0, 4), np.int64)]
        rows += [np.insert(_read(f, "index", slice(None)), 1, n, 1) for n, f in enumerate(files)]
        table = np.concatenate(rows)
        frames, firsts = np.unique(table[:, 0], return_index=True)
        return cls(files, frames, table[firsts, 1:])


@dataclass(frozen=True)
class CachedVideo:
    packs: Packs
    letterbox: Letterbox

    def picture(self, frame: int) -> np.ndarray:
        row = np.searchsorted(self.packs.frames, frame)
        if frame not in self.packs.frames[row : row + 1]:
            raise KeyError(f"frame {frame} was not cached")
        number, start, stop = self.packs.places[row].tolist()
        pack = self.packs.files[number]
        picture = cv2.imdecode(_read(pack, "jpegs", slice(start, stop)), cv2.IMREAD_COLOR_RGB)
        if picture is None:
            raise _damaged(pack)
        return picture


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


@dataclass(frozen=True)
class _Request:
    """A video's rising `frames`, and the folder that holds them."""

    video: Video
    frames: np.ndarray
    folder: Path

    def missing(self) -> np.ndarray:
        return np.setdiff1d(self.frames, Packs.in_folder(self.folder).frames, assume_unique=True)


@dataclass(frozen=True)
class FrameCache:
    folder: Path
    side: int
    quality: int = FINE_QUALITY

    @classmethod
    def of_run(cls, run: Path, side: int) -> "FrameCache":
        """A run's cache.

        Frames are patient data, so they stay with the run unless the user names a place.
        """
        folder = Path(os.environ.get("ENDOCORE_CACHE") or run / "cache") / "frames"
        versions = read_json(run / "versions.json") if (run / "versions.json").exists() else {}
        # Release 0.1 had one quality, and its runs go on with the pixels that they began with.
        is_fine = side < LARGE_SIDE or versions.get("deep2-ucmayo", "").startswith("0.1.")
        return cls(folder, side, FINE_QUALITY if is_fine else LARGE_QUALITY)

    def fill(
        self, wanted: Sequence[tuple[Video, np.ndarray]], later_frames: int = 0
    ) -> list[CachedVideo]:
        """Store those of each video's frames that the cache lacks, if they and `later_frames`
        more will fit. Each video is read once, and as many at a time as there are cores."""
        maker = logic_key("endocore"), cv2.__version__, self.quality, self.side
        requests = [
            _Request(v, np.unique(f), self.folder / key_of(maker, v.fingerprint(), str(v.crop)))
            for v, f in wanted
        ]
        cores = cores_while_others_wait()
        counts = np.array([len(request.missing()) for request in requests])
        self._check_space(requests, counts, later_frames, cores)
        # The longest go first, so that the cores finish together.
        todo = [requests[place] for place in np.argsort(-counts, kind="stable") if counts[place]]
        pool, stopped = ThreadPoolExecutor(cores), Event()
        try:
            jobs = [pool.submit(self._store, r, -(-cores // len(todo)), stopped) for r in todo]
            for job in progress(as_completed(jobs), "Caching frames", len(jobs)):
                job.result()
        finally:
            stopped.set()  # or Ctrl-C would wait for whole videos
            pool.shutdown(cancel_futures=True)
        return [
            CachedVideo(Packs.in_folder(request.folder), self._letterbox(request, request.video))
            for request in requests
        ]

    def _letterbox(self, request: _Request, video: Video) -> Letterbox:
        kept = request.folder / "crop.json"
        if not kept.exists():
            write_json(kept, astuple(find_crop(video)))
        return Letterbox(Crop(*read_json(kept)), self.side)

    def _jpeg(self, letterbox: Letterbox, frame: Frame) -> np.ndarray:
        return as_jpeg(letterbox.picture(frame), self.quality)

    def _store(self, request: _Request, lanes: int, stopped: Event) -> None:
        # A copy, so that the video's frame index is freed when its frames are stored.
        video, folder = copy(request.video), request.folder
        folder.mkdir(parents=True, exist_ok=True)
        # Runs that share a cache, and the nodes of one run, never decode a video twice.
        with FileLock(folder / ".lock"):
            remove_unfinished(folder)
            missing, encode = (
                request.missing(),
                partial(self._jpeg, self._letterbox(request, video)),
            )
            frames = takewhile(lambda _: not stopped.is_set(), video.frames_at(missing))
            with closing(in_order(encode, frames, lanes)) as jpegs:
                done = 0
                while pack := list(islice(jpegs, FRAMES_IN_A_PACK)):
                    write_pack(folder, missing[done : done + len(pack)], pack)
                    done += len(pack)

    def _sampled_bytes(self, request: _Request, count: int) -> float:
        video = copy(request.video)
        letterbox = Letterbox(find_crop(video), self.side)
        frames = video.frames_at(request.frames[spread(len(request.frames), count)])
        return count * float(np.mean([len(self._jpeg(letterbox, frame)) for frame in frames]))

    def _check_space(
        self, requests: Sequence[_Request], counts: np.ndarray, later_frames: int, cores: int
    ) -> None:
        """Refuse to begin if the frames will not fit on the disk.

        `counts` are the frames that each video lacks.
        """
        if not counts.any():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        free, total = shutil.disk_usage(self.folder).free, int(counts.sum()) + later_frames
        folders = np.count_nonzero(counts) * _BYTES_PER_VIDEO
        if total * 3 * self.side**2 + folders < free:
            return  # they would fit uncompressed
        drawn = np.searchsorted(counts.cumsum(), spread(counts.sum(), SAMPLED_FRAMES), "right")
        shares = zip(*np.unique(drawn, return_counts=True), strict=True)
        sampled = in_order(lambda s: self._sampled_bytes(requests[s[0]], s[1]), shares, cores)
        needed = total * sum(sampled) / len(drawn) * (1 + SPARE_SHARE) + folders
        if needed > free:
            mining = f", {later_frames:,} of them for mining" if later_frames else ""
            raise InputError(
                f"{self.folder}: caching {total:,} frames{mining} needs about {_size(needed)}, but "
                f"only {_size(free)} is free. Free some space or set ENDOCORE_CACHE to a folder on "
                "a larger disk, and add --resume. Or start a run in another `out` with a lower "
                "`data.negatives`, `mining.add` or `model.size`."
            )
        logger.info("Caching needs about %s of the %s free.", _size(needed), _size(free))
