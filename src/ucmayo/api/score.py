"""`ucmayo score`: from recordings, or from a stored frame table, to scores and reports.

Each video goes through three stages: its frames, from the networks or from its stored table; its
score; and its report. Then the tables of all the folder's videos are joined.
"""

import logging
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from endocore.account import LeftOut, accounting, enter
from endocore.errors import InputError, some_of
from endocore.io.files import write_json
from endocore.io.outputs import HeldOpenError, new_folder, writing_result
from endocore.io.tables import TableLike, write_table
from endocore.parallel.cluster import open_cluster
from endocore.parallel.jobs import map_jobs
from endocore.patients.signatures import signature_of
from endocore.procedures.recording import Recording
from endocore.procedures.spans import (
    NOTHING,
    Exclusions,
    Span,
    is_nothing,
    listed,
    ranges_table,
    read_exclusions,
    read_segments,
    spans_of,
)
from endocore.procedures.store import (
    Entry,
    Stage,
    Store,
    join_tables,
    put_entry,
    video_folder,
    write_entry,
)
from endocore.procedures.weights import DIFFERENT_OUTPUTS, REPEATED_OUTPUTS, Weights, WeightsCheck
from endocore.progress import progress
from endocore.report import notebook_table
from endocore.video import CropLike, Video, parse_crop
from endocore.video.base import spread
from ucmayo.api.migration import migrate
from ucmayo.data.frame_table import GRADE_CHANCES, for_storage, mark_excluded, mark_segments
from ucmayo.data.origins import write_origins
from ucmayo.data.recordings import Part, find_procedures, open_recording
from ucmayo.models.function import FunctionGrader, Model
from ucmayo.reports.parts import explain_basis, scores_table
from ucmayo.reports.pictures import COVER, PICTURE, FramePictures
from ucmayo.reports.score import as_left_out, write_index, write_video_report
from ucmayo.reports.timeline import timeline_figure
from ucmayo.rule import ScoreRule, Thresholds
from ucmayo.scoring.replay import Replay, choose_rule, open_frames
from ucmayo.scoring.sampler import Row
from ucmayo.scoring.scorer import function_grades, load_scorer
from ucmayo.scoring.stages import (
    EXCLUDED,
    EXCLUSIONS,
    FRAMES,
    GRADED,
    REPLAY_FILES,
    REPORT,
    SCORES,
    SEGMENT_SCORES,
    SEGMENTS,
    SETTINGS,
    Facts,
    Run,
    origins_of,
    score_of,
)
from ucmayo.scoring.video_score import VideoScore, score_table, segment_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

DEFAULT_OUT = Path("runs/ucmayo/scores")


@dataclass(frozen=True)
class Scores:
    """The videos that one call scored."""

    videos: list[VideoScore]
    """Each video's result."""
    frames: pd.DataFrame = field(repr=False)
    """Their frame table."""
    rule: ScoreRule
    report: Path | None = None
    """The page to open, if any was written."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why a video could not be scored, by its id."""
    left_out: list[LeftOut] = field(default_factory=list)
    """The files, sheets, columns and rows that were not used, and the folder's videos that are not
    in its tables. Each video's own `left_out` lists these too, after its frames."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each video, as in `scores.csv`. The columns are those of `VideoScore`, with
        `proportions` as `share_0` to `share_3`, `worst_minute_start_s`, `worst_minute_severity`,
        and one for each of `items`."""
        return score_table(self.videos)

    @property
    def segments(self) -> pd.DataFrame:
        """A row for each segment, as in `segment_scores.csv`."""
        return segment_table(self.videos)

    @property
    def synthetic(self) -> bool:
        return any(video.synthetic for video in self.videos)

    def figure(self, video_id: str | None = None) -> "Figure":
        """A video's severity over time; by default the first one's."""
        for score in self.videos:
            if video_id in (None, score.video_id):
                return timeline_figure(
                    score, self.frames[self.frames["video_id"] == score.video_id]
                )
        raise InputError(
            f"No video has the id `{video_id}`. Use {some_of(self.table['video_id'])}."
        )

    def _repr_html_(self) -> str:
        notes = [*set(map(explain_basis, self.videos)), *self.failures.values()]
        table = scores_table(self.videos)
        return notebook_table("Mayo scores", *table, notes, synthetic=self.synthetic)


def _write_scores(
    folder: Path,
    scores: Sequence[VideoScore],
    failures: Mapping[str, str],
    left_out: Sequence[LeftOut],
    omitted: int = 0,
    notes: Sequence[str] = (),
) -> Path:
    """Write `scores.csv` and the page that lists them. Returns the name of the page to open."""
    write_table(folder / SCORES, score_table(scores))
    if any(score.segments for score in scores):
        write_table(folder / SEGMENT_SCORES, segment_table(scores))
    return write_index(folder, scores, failures, left_out, omitted, notes)


def _with_left_out(score: VideoScore, entries: Sequence[LeftOut]) -> VideoScore:
    return replace(score, left_out=(*score.left_out, *entries))


def score_frames(
    frames: TableLike,
    *,
    model: Model | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    exclude: Exclusions = (),
    segments: TableLike | None = None,
    out: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> Scores:
    """Score a stored frame table without running a network, as `ucmayo score --frames` does.

    With `out`, it writes `scores.csv` and reports without pictures. A table whose video has since
    changed is refused; a video that is gone is no fault.
    """
    with accounting(columns) as account:
        replay = open_frames(frames, model)
        video_ids = set(replay.frames["video_id"])
        table = mark_excluded(replay.frames, read_exclusions(exclude, video_ids))
        table = mark_segments(table, read_segments(segments, video_ids))
    rule = choose_rule(replay.scorer, thresholds, share, min_informative_s)
    videos, report = replace(replay, frames=table).scores(rule), None
    if out is not None:
        inputs = [frames, *listed(exclude), "" if segments is None else segments]
        with writing_result(out, [SCORES, REPORT], inputs) as staging:
            for video, (_, rows) in zip(videos, table.groupby("video_id", sort=False), strict=True):
                write_video_report(video_folder(staging, video.video_id), video, rows)
            report = Path(out) / _write_scores(staging, videos, {}, account.left_out)
    videos = [_with_left_out(video, account.left_out) for video in videos]
    return Scores(videos, table, rule, report, left_out=account.left_out)


@dataclass(frozen=True)
class _Job:
    """One procedure as it was asked for. `spans` has only the kinds of range that were given."""

    video_id: str
    paths: Sequence[Path]
    folder_fps: float | None
    crop: str
    spans: Mapping[str, tuple[Span, ...]]
    uncovered: bool

    def open(self) -> list[Video]:
        return [open_recording(path, self.folder_fps, self.crop) for path in self.paths]


def _given_spans(
    video_id: str,
    ranges: pd.DataFrame,
    marks: pd.DataFrame,
    exclude: Exclusions,
    segments: TableLike | None,
) -> dict[str, tuple[Span, ...]]:
    given = {EXCLUDED: spans_of(ranges, video_id), SEGMENTS: spans_of(marks, video_id)}
    taken_back = {EXCLUDED: any(map(is_nothing, listed(exclude))), SEGMENTS: is_nothing(segments)}
    return {kind: spans for kind, spans in given.items() if spans or taken_back[kind]}


def _check_exclusions(store: Store, jobs: Mapping[str, _Job]) -> None:
    """Refuses an `--exclude` that omits a video with ranges, as it may not mean to drop them."""
    entries = (store.entry(job.video_id) for job in jobs.values() if EXCLUDED not in job.spans)
    if kept := [entry.video_id for entry in entries if entry and entry.spans.get(EXCLUDED)]:
        raise InputError(
            f"{store.out}: ranges were left out of {some_of(kept)}, which this --exclude does "
            f"not name. List them again, or add `--exclude {NOTHING}` to score that footage."
        )


def _kept_spans(
    job: _Job, recording: Recording, earlier: Entry | None
) -> dict[str, tuple[Span, ...]]:
    """The ranges of an earlier run that still hold, of the kinds that `job` does not give."""
    if not earlier:
        return {}
    kept = {kind: own for kind, own in earlier.spans.items() if own and kind not in job.spans}
    if kept and earlier.recording.content not in ([], recording.content):
        logger.warning(
            "%s: is another recording now, so its earlier ranges do not apply.", job.video_id
        )
        return {}
    if EXCLUDED in kept:
        logger.info("%s: leaves out the same ranges as when it was last scored.", job.video_id)
    return kept


def _follow_renames(store: Store, jobs: Mapping[str, _Job]) -> None:
    given, recordings = {name: job.paths for name, job in jobs.items()}, []
    for video_id in store.maybe_renamed(given):
        with suppress(InputError):  # it fails again when its turn comes
            recordings.append(Recording.of(video_id, jobs[video_id].open()))
    store.follow_renames(given, recordings)


def _stored_videos(entry: Entry) -> list[Video]:
    """The entry's files as they were opened then, or none if they are not at hand."""
    files, crop = (
        (entry.recording.parts if entry.recording.is_at_hand() else ()),
        Facts.of(entry).crop,
    )
    return [open_recording(file.path, file.fps, crop) for file in files if file.path]


def _graded_again(
    function: FunctionGrader, folder: Path, entry: Entry
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields frames' stored and present probabilities: each grade's first, then ever more."""
    chances, parts = list(GRADE_CHANCES), list(map(Part.of, _stored_videos(entry)))
    rows = pd.read_parquet(folder / GRADED, columns=["part", "frame", "mayo", *chances]).dropna()
    spreads = (rows.iloc[spread(len(rows), n)] for n in (DIFFERENT_OUTPUTS, REPEATED_OUTPUTS))
    batches = [rows.drop_duplicates("mayo"), *spreads, rows] if len(rows) else []
    shown = rows.index[:0]
    for batch in batches:
        for number, own in batch.drop(shown, errors="ignore").groupby("part"):
            grades = function_grades(function, parts[number], own["frame"])
            for stored, now in zip(own[chances].to_numpy(float), grades, strict=True):
                yield stored, np.array([now[name] for name in chances])
        shown = shown.union(batch.index)


def _check_weights(run: Run, store: Store, function: FunctionGrader) -> Weights:
    """Which of the stored results the user's function would give again."""
    check = WeightsCheck(store.intact(run.model), store.row_keys() or ())
    for entry in check.to_show():
        try:
            for stored, now in _graded_again(function, store.folder(entry.video_id), entry):
                check.add(entry, stored, now)
                if check.is_settled(entry):
                    break
        except InputError:
            check.refute(entry)
    return check.result()


def _from_networks(
    run: Run, video_id: str, videos: Sequence[Video], pictures: FramePictures
) -> pd.DataFrame:
    """The frame table, with the report's pictures from the same pass over the videos."""
    parts = list(map(Part.of, videos))
    sampled: list[list[Row]] = [[] for _ in parts]
    for number, part in enumerate(parts):
        for frame, row in run.scorer.sample(part, run.fps, run.grade_all):
            sampled[number].append(row)
            pictures.offer(number, frame, row)
    frames = run.scorer.grade(video_id, parts, run.fps, run.grade_all, sampled)
    return frames.join(pictures.columns(frames))


def _marked(folder: Path, entry: Entry) -> pd.DataFrame:
    """The stored frames, with the entry's id, exclusions and segments."""
    frames = pd.read_parquet(folder / GRADED).assign(video_id=entry.video_id)
    ranges, marks = (
        ranges_table(entry.video_id, entry.spans.get(kind, ())) for kind in (EXCLUDED, SEGMENTS)
    )
    return mark_segments(mark_excluded(frames, ranges), marks)


def _write_replay(
    staging: Path, folder: Path, run: Run, entry: Entry, facts: Facts, pictures: FramePictures
) -> tuple[Entry, pd.DataFrame]:
    """From the frames in `staging`, write a video's table, report and entry for `folder`."""
    facts = replace(facts, has_all_pictures=bool(pictures.videos), uncovered=pictures.uncovered)
    entry = replace(entry, facts=facts.stored_with(None))
    frames, origins = _marked(staging, entry), {entry.video_id: origins_of(entry)}
    (score,) = Replay(frames, run.scorer.stored, origins).scores(run.rule)
    score = replace(_with_left_out(score, facts.left_out), same_as=facts.same_as)
    write_table(staging / FRAMES, for_storage(frames.drop(columns=[PICTURE, COVER])))
    write_origins(staging / FRAMES, origins, folder)
    write_video_report(staging, score, frames, pictures, entry.recording.content)
    entry = replace(
        entry,
        network=Stage.of(entry.network.key, staging, [GRADED]),
        replay=Stage.of(run.replay_key(entry, facts), staging, REPLAY_FILES),
        settings=run.settings,
        facts=facts.stored_with(score),
    )
    write_entry(staging, entry, folder)
    return entry, frames


def _replay(
    run: Run, store: Store, entry: Entry, facts: Facts, videos: Sequence[Video]
) -> tuple[Entry, pd.DataFrame]:
    """Score a video again from its stored frames. No network runs."""
    folder = store.folder(entry.video_id)
    # A page that cannot be made again with all its pictures moves to `earlier`.
    extends = bool(videos) or not Facts.of(entry).has_all_pictures
    with writing_result(folder, REPLAY_FILES, store.inputs, extends=extends) as staging:
        shutil.copy2(folder / GRADED, staging)
        return _write_replay(
            staging, folder, run, entry, facts, FramePictures(videos, facts.uncovered)
        )


def _score_video(run: Run, store: Store, job: _Job) -> pd.DataFrame:
    """Take a video through the stages that its folder lacks. Returns its frame table."""
    folder = store.folder(job.video_id)
    with accounting() as account:
        videos = job.open()
        recording = Recording.of(job.video_id, videos)
        earlier, key = store.earlier(recording), run.frames_key(recording, job.crop)
        spans = _kept_spans(job, recording, earlier) | dict(job.spans)

        # From the stored frames.
        if (
            earlier
            and earlier.weights in run.weights.same
            and earlier.network.is_current(key, folder)
        ):
            entry = replace(earlier, recording=recording, spans=spans, failure="")
            facts = replace(Facts.of(earlier), uncovered=job.uncovered)
            enter(facts.left_out)
            is_done = entry.replay.is_current(run.replay_key(entry, facts), folder)
            if not (is_done and facts.has_all_pictures):
                return _replay(run, store, entry, facts, videos)[1]
            if entry != earlier:
                put_entry(folder, entry)
            return _marked(folder, entry)

        # From the networks.
        with writing_result(folder, REPLAY_FILES, store.inputs) as staging:
            pictures = FramePictures(videos)
            write_table(staging / GRADED, _from_networks(run, job.video_id, videos, pictures))
            (staging / GRADED).chmod(0o600)
            signatures = tuple(map(signature_of, videos))
            facts = Facts(signatures, job.crop, tuple(account.left_out), job.uncovered)
            entry = Entry(recording, run.model, Stage(key), spans=spans, weights=run.weights.own)
            shown = FramePictures(videos, uncovered=True) if job.uncovered else pictures
            return _write_replay(staging, folder, run, entry, facts, shown)[1]


def _attempt(run: Run, store: Store, job: _Job) -> pd.DataFrame | str:
    """The video's frame table, or why it failed."""
    try:
        return _score_video(run, store, job).drop(columns=[PICTURE, COVER])
    except HeldOpenError:
        raise
    except InputError as error:
        return str(error)


def _refresh(run: Run, store: Store, entry: Entry, same_as: tuple[str, ...] | None = None) -> Entry:
    """A stored video under this run's rule, with more pictures if its files are at hand."""
    facts = Facts.of(entry) if same_as is None else replace(Facts.of(entry), same_as=same_as)
    if entry.replay.is_current(run.replay_key(entry, facts), store.folder(entry.video_id)):
        return entry
    return _replay(run, store, entry, facts, _stored_videos(entry))[0]


def _join(
    store: Store,
    run: Run,
    fresh: Sequence[str],
    failed: Mapping[str, str],
    given: Sequence[LeftOut],
) -> tuple[dict[str, VideoScore], Path, list[LeftOut]]:
    """Write the joined tables. Returns their scores, the page to open, and all that they omit."""
    with accounting() as account:
        listing, replayed = store.listing(run.model, run.weights.joined, fresh), []
        for entry in listing.entries:
            with listing.omitting_on_error(entry):
                replayed.append(entry if entry.video_id in fresh else _refresh(run, store, entry))
        omitted = listing.enter_omitted()
    copies = store.copies({entry.video_id: entry.facts["signatures"] for entry in replayed})
    entries = [
        entry
        if copies[entry.video_id] == tuple(entry.facts["same_as"])
        else _refresh(run, store, entry, copies[entry.video_id])
        for entry in replayed
    ]
    scores = {entry.video_id: score_of(entry) for entry in entries}
    failures, left_out = listing.failures | dict(failed), [*given, *account.left_out]
    cautions = run.weights.cautions(entries)
    excluded = {
        entry.video_id: {
            "ranges": [[span.start_s, span.end_s] for span in spans],
            "fingerprints": entry.recording.content,
        }
        for entry in entries
        if (spans := entry.spans.get(EXCLUDED))
    }
    settings = {
        "model_id": run.scorer.stored.card.model_id,
        "rule": run.rule.model_dump(mode="json"),
        "fps": run.fps,
        "any_light": run.scorer.any_light,
        "release": version("deep2-ucmayo"),
    }
    with store.joining(entries) as staging:
        tables = [store.folder(video_id) / FRAMES for video_id in scores]
        join_tables(staging / FRAMES, tables, ["video_id", "time_s", "informative", "mayo"])
        write_origins(staging / FRAMES, {e.video_id: origins_of(e) for e in entries}, store.out)
        write_json(staging / EXCLUSIONS, {"videos": excluded})
        write_json(staging / SETTINGS, settings)
        page = _write_scores(
            staging,
            list(scores.values()),
            failures,
            left_out,
            omitted,
            [*cautions, *store.uncovered_notes()],
        )
    for note in cautions:
        logger.warning("%s", note)
    return scores, page, [*left_out, *as_left_out(failures)]


def score_videos(
    *videos: str | Path,
    model: Model | None = None,
    out: str | Path | None = None,
    fps: float = 1.0,
    join: str | None = None,
    exclude: Exclusions = (),
    segments: TableLike | None = None,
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
    uncovered: bool = False,
    columns: Mapping[str, str] | None = None,
) -> Scores:
    """Score video files and folders, as `ucmayo score` does. The arguments are its options.

    A file that cannot be read goes into `failures`. Without `out`, a new folder is made under
    `runs/ucmayo`. With the same `out`, these videos join its tables, and the networks do not run
    again on what they have finished, whatever the rule.
    """
    if not 0 < fps < math.inf:
        raise InputError(f"The sampling rate is {fps:g}. Give --fps a number above 0.")
    with accounting(columns) as account:
        procedures = find_procedures([Path(video) for video in videos], join)
        ranges, marks = read_exclusions(exclude, procedures), read_segments(segments, procedures)
    rectangle = str(parse_crop(crop)) if crop else ""
    scorer = load_scorer(model, runtime=runtime, precision=precision, any_light=any_light)
    run = Run(
        scorer, choose_rule(scorer.stored, thresholds, share, min_informative_s), fps, grade_all
    )

    out = Path(out or new_folder(None, DEFAULT_OUT))
    start = Path.cwd() if ray else Path()  # a cluster's workers start in another folder
    inputs = [start / one for one in (*listed(exclude), segments) if isinstance(one, str | Path)]
    store = Store(start / out, [FRAMES, SCORES, REPORT], inputs)
    jobs = {
        name: _Job(
            name,
            [start / path for path in paths],
            folder_fps,
            rectangle,
            _given_spans(name, ranges, marks, exclude, segments),
            uncovered,
        )
        for name, paths in procedures.items()
    }
    store.prepare()
    with store.lock():
        migrate(store, run)
        _follow_renames(store, jobs)
    if listed(exclude):
        _check_exclusions(store, jobs)
    if scorer.function:
        run = replace(run, weights=_check_weights(run, store, scorer.function))

    with open_cluster(ray, scorer.runner.runtime) as cluster:
        attempts = map_jobs([partial(_attempt, run, store, job) for job in jobs.values()], cluster)
        outcomes = dict(zip(jobs, progress(attempts, "Scoring", len(jobs)), strict=True))
    failed = {name: one for name, one in outcomes.items() if isinstance(one, str)}
    tables = {name: one for name, one in outcomes.items() if name not in failed}

    with store.lock():
        if not store.record_failures(failed, list(tables)):
            return Scores(
                [],
                pd.DataFrame(),
                run.rule,
                None,
                failed,
                [*account.left_out, *as_left_out(failed)],
            )
        scores, page, left_out = _join(store, run, list(tables), failed, account.left_out)
    for note in [] if uncovered else store.uncovered_notes():
        logger.warning("%s", note)
    frames = pd.concat([*tables.values()] or [pd.DataFrame()], ignore_index=True)
    own = [_with_left_out(scores[name], left_out) for name in tables]
    return Scores(own, frames, run.rule, out / page, failed, left_out)
