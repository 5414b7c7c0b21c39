"""`score_videos`: from recordings to scores, frame tables and reports, a procedure at a time."""

import glob
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from natsort import natsorted

from endocore.errors import InputError
from endocore.files import new_folder
from endocore.tables import TABLE_SUFFIXES, clean_text, write_table
from endocore.terminal import progress
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from ucmayo import frames as frame_tables
from ucmayo.inference import load_grader, open_part
from ucmayo.model import Scorer, find_model, read_scorer
from ucmayo.replay import Scores, Thresholds, choose_rule
from ucmayo.reports.score import video_folder, write_index, write_video_report
from ucmayo.rule import ScoreRule
from ucmayo.scoring import VideoScore, score_table, score_video

DEFAULT_OUT = Path("runs/ucmayo/scores")


@dataclass(frozen=True)
class Job:
    """All that scoring one procedure needs. It pickles, so another process can do the work."""

    video_id: str
    paths: tuple[Path, ...]
    scorer: Scorer
    rule: ScoreRule
    exclusions: pd.DataFrame
    out: Path
    fps: float
    folder_fps: float | None
    grade_all: bool
    runtime: str
    precision: str


def score_procedure(job: Job) -> tuple[VideoScore, pd.DataFrame] | InputError:
    """Write one procedure's frame table and report. A bad file is returned, not raised."""
    grader = load_grader(job.scorer, job.runtime, job.precision)
    try:
        parts = [open_part(path, job.folder_fps) for path in job.paths]
        frames = grader.grade(job.video_id, parts, job.fps, job.grade_all)
    except InputError as error:
        return error
    except OSError as error:
        return InputError(f"{error.filename}: {error.strerror}. Check that it can be read.")
    frames = frame_tables.exclude(frames, job.exclusions)
    score = score_video(frames, job.rule, job.scorer.seen_in(job.video_id))
    write_table(
        video_folder(job.out, job.video_id) / "frames.csv", frame_tables.for_storage(frames)
    )
    write_video_report(job.out, score, frames, parts)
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
) -> Scores:
    """Score video files and folders. A file that cannot be read goes into `failures`.

    `join` names one procedure that all the files make up, in the order given. `grade_all` also
    grades the rejected frames, which `compare` needs. Without `out`, a new folder is made.
    """
    if not 0 < fps < math.inf:
        raise InputError(f"The sampling rate is {fps:g}. Give --fps a number above 0.")
    procedures = find_procedures([Path(video) for video in videos], join)
    scorer = read_scorer(find_model(model))
    rule = choose_rule(scorer, thresholds, share, min_informative_s)
    ranges = frame_tables.read_exclusions(exclude, procedures)
    out = Path(out) if out else new_folder(None, DEFAULT_OUT)
    jobs = [
        Job(name, paths, scorer, rule, ranges, out, fps, folder_fps, grade_all, runtime, precision)
        for name, paths in procedures.items()
    ]
    outcomes = dict(zip(procedures, map(score_procedure, progress(jobs, "Scoring")), strict=True))
    failures = {name: str(one) for name, one in outcomes.items() if isinstance(one, InputError)}
    done = [one for one in outcomes.values() if not isinstance(one, InputError)]
    if not done:
        return Scores([], pd.DataFrame(), rule, None, failures)
    scores, frames = (
        [score for score, _ in done],
        pd.concat([t for _, t in done], ignore_index=True),
    )
    write_table(out / "frames.csv", frame_tables.for_storage(frames))
    write_table(out / "scores.csv", score_table(scores))
    return Scores(scores, frames, rule, write_index(out, scores, failures), failures)
