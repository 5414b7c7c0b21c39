"""`score_videos`: from recordings to scores, frame tables and reports, a procedure at a time."""

import glob
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from natsort import natsorted

from endocore.errors import InputError
from endocore.io.files import key_of
from endocore.io.outputs import new_folder
from endocore.io.tables import clean_text, write_table
from endocore.io.tables.paths import TABLE_SUFFIXES
from endocore.parallel.jobs import keep_table, map_jobs, open_cluster
from endocore.progress import progress
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from ucmayo import frames as frame_tables
from ucmayo.inference import Grader, load_grader, open_part
from ucmayo.model import find_model, read_scorer
from ucmayo.output import claim_folder
from ucmayo.replay import Scores, Thresholds, choose_rule
from ucmayo.reports.score import video_folder, write_index, write_video_report
from ucmayo.rule import ScoreRule
from ucmayo.scoring import VideoScore, score_table, score_video

DEFAULT_OUT = Path("runs/ucmayo/scores")


@dataclass(frozen=True)
class Batch:
    """What the procedures of one call share. It pickles, so any process can score one."""

    grader: Grader
    rule: ScoreRule
    exclusions: pd.DataFrame
    out: Path
    fps: float
    folder_fps: float | None
    grade_all: bool

    def score(
        self, video_id: str, paths: Sequence[Path]
    ) -> tuple[VideoScore, pd.DataFrame] | InputError:
        """Write one procedure's table and report. A bad file's error is returned, not raised."""
        try:
            parts = [open_part(path, self.folder_fps) for path in paths]
            inputs = [(part.video.fingerprint(), astuple(part.crop)) for part in parts]
            key = key_of(
                self.grader.key, video_id, inputs, self.fps, self.folder_fps, self.grade_all
            )
            grade = partial(self.grader.grade, video_id, parts, self.fps, self.grade_all)
            frames = pd.read_parquet(keep_table(self.out / ".finished" / f"{key}.parquet", grade))
        except InputError as error:
            return error
        frames = frame_tables.exclude(frames, self.exclusions)
        score = score_video(frames, self.rule, self.grader.scorer.seen_in(video_id))
        table = frame_tables.for_storage(frames)
        write_table(video_folder(self.out, video_id) / "frames.csv", table)
        write_video_report(self.out, score, frames, parts)
        return score, frames


def _recordings(path: Path) -> Iterator[tuple[str, Path]]:
    """A file; a folder's videos, named by their path inside it; or a folder of frames."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        raise InputError(f"{path}: a table, not a video. Score a frame table with --frames.")
    if not path.is_dir():
        yield path.stem, path
        return
    inside = [Path(name) for name in natsorted(glob.glob("**/*", root_dir=path, recursive=True))]  # noqa: PTH207
    if videos := [name for name in inside if name.suffix.lower() in VIDEO_SUFFIXES]:
        yield from ((name.with_suffix("").as_posix(), path / name) for name in videos)
    elif any(name.suffix.lower() in IMAGE_SUFFIXES for name in inside):
        yield path.resolve().name, path
    else:
        raise InputError(f"{path}: holds no video. Check the folder, or name the files.")


def find_procedures(paths: Sequence[Path], join: str | None = None) -> dict[str, tuple[Path, ...]]:
    """The files of each procedure, by video id. A file that is named twice counts once."""
    found = {
        file.resolve(): (clean_text(name), file) for p in paths for name, file in _recordings(p)
    }
    if not found:
        raise InputError("Nothing to score. Give videos or a folder, or a table with --frames.")
    if join is not None:
        if not clean_text(join) or Path(join).suffix.lower() in VIDEO_SUFFIXES:
            raise InputError(f"--join takes a name for the procedure, and got `{join}`. Add one.")
        return {clean_text(join): tuple(file for _, file in found.values())}
    procedures: dict[str, tuple[Path, ...]] = {}
    for name, file in found.values():
        if name in procedures:
            raise InputError(
                f"{file} and {procedures[name][0]} would share the id `{name}`. Rename one, give "
                "the folder above them, or score them as one procedure with --join NAME."
            )
        procedures[name] = (file,)
    return procedures


def score_videos(
    *videos: str | Path,
    model: str | Path | None = None,
    out: str | Path | None = None,
    fps: float = 1.0,
    join: str | None = None,
    exclude: Sequence[str | Path] = (),
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    grade_all: bool = False,
    folder_fps: float | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
) -> Scores:
    """Score video files and folders. A file that cannot be read goes into `failures`.

    `join` names one procedure that all the files make up, in the order given. `grade_all` also
    grades the rejected frames, which `compare` needs. Without `out`, a new folder is made;
    with the same `out`, the networks do not run again on what they have finished.
    """
    if not 0 < fps < math.inf:
        raise InputError(f"The sampling rate is {fps:g}. Give --fps a number above 0.")
    procedures = find_procedures([Path(video) for video in videos], join)
    scorer = read_scorer(find_model(model))
    rule = choose_rule(scorer, thresholds, share, min_informative_s)
    ranges = frame_tables.read_exclusions(exclude, procedures)
    grader = load_grader(scorer, runtime, precision)
    out = claim_folder(out or new_folder(None, DEFAULT_OUT), "score", ["frames.csv", "scores.csv"])
    start = Path.cwd() if ray else Path()  # a cluster's workers start in another folder
    batch = Batch(grader, rule, ranges, start / out, fps, folder_fps, grade_all)
    jobs = [
        partial(batch.score, name, [start / p for p in paths]) for name, paths in procedures.items()
    ]
    with open_cluster(ray, grader.mayo.runner.runtime) as cluster:
        results = progress(map_jobs(jobs, cluster), "Scoring", len(jobs))
        outcomes = dict(zip(procedures, results, strict=True))
    failures = {name: str(one) for name, one in outcomes.items() if isinstance(one, InputError)}
    done = [one for one in outcomes.values() if not isinstance(one, InputError)]
    if not done:
        return Scores([], pd.DataFrame(), rule, None, failures)
    scores = [score for score, _ in done]
    frames = pd.concat([table for _, table in done], ignore_index=True)
    write_table(out / "frames.csv", frame_tables.for_storage(frames))
    write_table(out / "scores.csv", score_table(scores))
    return Scores(scores, frames, rule, write_index(out, scores, failures), failures)
