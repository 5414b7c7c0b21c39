"""`score_videos`: from recordings to scores, frame tables and reports, a procedure at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from endocore.code_key import code_key
from endocore.errors import InputError
from endocore.io.files import key_of
from endocore.io.outputs import new_folder
from endocore.parallel.cluster import open_cluster
from endocore.parallel.jobs import keep_table, map_jobs
from endocore.progress import progress
from endocore.video import Crop, CropLike, parse_crop
from ucmayo.api.scores import Scores
from ucmayo.api.scores_folder import FINISHED, Scored, ScoresFolder
from ucmayo.data.exclusions import Exclusions, listed, mark_excluded, read_exclusions
from ucmayo.data.kept_exclusions import LeftOut, ranges_for, still_left_out
from ucmayo.data.origins import Origin
from ucmayo.data.recordings import find_procedures, open_part
from ucmayo.data.segments import mark_segments, read_segments
from ucmayo.reports.footage import PICTURE, Footage
from ucmayo.reports.score import write_video_report
from ucmayo.rule import ScoreRule, Thresholds
from ucmayo.scoring.grader import Grader, load_scorer
from ucmayo.scoring.replay import Replay, choose_rule
from ucmayo.scoring.video_score import VideoScore

DEFAULT_OUT = Path("runs/ucmayo/scores")


@dataclass(frozen=True)
class Batch:
    """What the procedures of one call share. It pickles, so any process can score one."""

    grader: Grader
    rule: ScoreRule
    exclusions: pd.DataFrame
    left_out: Mapping[str, LeftOut]
    segments: pd.DataFrame
    finished: Path
    pages: Path
    fps: float
    folder_fps: float | None
    crop: Crop | None
    grade_all: bool

    def score(self, video_id: str, paths: Sequence[Path]) -> tuple[VideoScore, Scored] | InputError:
        """Grade one procedure and write its report. A bad file's error is returned, not raised."""
        try:
            parts = [open_part(path, self.folder_fps, self.crop) for path in paths]
            inputs = [(part.video.fingerprint(), str(part.crop)) for part in parts]
            settings = video_id, self.fps, self.grade_all
            key = key_of(code_key("ucmayo"), self.grader.key, inputs, settings)
            footage = Footage(parts)
            grade = partial(self.grader.grade, video_id, fps=self.fps, grade_all=self.grade_all)
            kept = keep_table(self.finished / f"{key}.parquet", partial(footage.during, grade))
            origins = [Origin.of(part.video) for part in parts]
            earlier = self.left_out.get(video_id)
            ranges, left_out = ranges_for(video_id, origins, self.exclusions, earlier)
            frames = mark_excluded(pd.read_parquet(kept), ranges)
            frames = mark_segments(frames, self.segments)
            (score,) = Replay(frames, self.grader.scorer, {video_id: origins}).scores(self.rule)
            write_video_report(self.pages, score, frames, footage)
        except InputError as error:
            return error
        return score, Scored(frames.drop(columns=PICTURE), origins, self.pages, left_out)


def score_videos(
    *videos: str | Path,
    model: str | Path | None = None,
    out: str | Path | None = None,
    fps: float = 1.0,
    join: str | None = None,
    exclude: Exclusions = (),
    segments: str | Path | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    grade_all: bool = False,
    any_light: bool = False,
    folder_fps: float | None = None,
    crop: CropLike | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
) -> Scores:
    """Score video files and folders, as `ucmayo score` does. The arguments are its options.

    A file that cannot be read goes into `failures`. Without `out`, a new folder is made under
    `runs/ucmayo`. With the same `out`, these videos join its tables, and the networks do not run
    again on what they have finished.
    """
    if not 0 < fps < math.inf:
        raise InputError(f"The sampling rate is {fps:g}. Give --fps a number above 0.")
    procedures = find_procedures([Path(video) for video in videos], join)
    ranges, given = read_exclusions(exclude, procedures), parse_crop(crop) if crop else None
    marks = read_segments(segments, procedures)
    grader = load_scorer(model, runtime=runtime, precision=precision, any_light=any_light)
    rule = choose_rule(grader.scorer, thresholds, share, min_informative_s)
    inputs = [*listed(exclude), segments or ""]
    path = Path(out or new_folder(None, DEFAULT_OUT))
    folder = ScoresFolder(path, grader.scorer, rule, inputs, fps, any_light)
    folder.check(procedures)
    left_out = still_left_out(folder.frames, procedures, exclude, ranges)
    start = Path.cwd() if ray else Path()  # a cluster's workers start in another folder
    finished = start / folder.path / FINISHED
    finished.mkdir(0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=finished) as pages:
        batch = Batch(
            grader,
            rule,
            ranges,
            left_out,
            marks,
            finished,
            Path(pages),
            fps,
            folder_fps,
            given,
            grade_all,
        )
        jobs = [
            partial(batch.score, n, [start / p for p in paths]) for n, paths in procedures.items()
        ]
        with open_cluster(ray, grader.runner.runtime) as cluster:
            results = progress(map_jobs(jobs, cluster), "Scoring", len(jobs))
            outcomes = dict(zip(procedures, results, strict=True))
        failures = {name: str(one) for name, one in outcomes.items() if isinstance(one, InputError)}
        done = {name: one for name, one in outcomes.items() if not isinstance(one, InputError)}
        report = folder.add({name: scored for name, (_, scored) in done.items()}, failures)
    added = [one for name, one in done.items() if name not in failures]
    frames = pd.concat([one.frames for _, one in added] or [pd.DataFrame()], ignore_index=True)
    return Scores([score for score, _ in added], frames, rule, report, failures)
