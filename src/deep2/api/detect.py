"""`deep2 detect`: videos with their findings drawn in, listed and reported.

Each video goes through three stages: its boxes, from the network or from its stored table; its
alerts and findings; and its overlay and report. Then the tables of all the folder's videos are
joined. One video that is named alone has `out` itself for its folder.
"""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from deep2.api.migration import migrate
from deep2.data import Dataset, load_video
from deep2.detectors import Detections, Detector, Model, load_detector
from deep2.detectors.alerts import alerting_classes, alerting_point
from deep2.detectors.predicting import BoxLog, stored_detections
from deep2.detectors.procedure import FindingsRecorder, VideoLayout, VideoSummary, notes_of
from deep2.detectors.stages import (
    ALERTS,
    BOXES,
    FIGURES,
    FINDING_BOXES,
    FINDINGS,
    LAYOUT,
    NETWORK_FILES,
    OVERLAY,
    PROVENANCE,
    REPLAY_FILES,
    REPORT,
    Facts,
    Run,
)
from deep2.detectors.stored import StoredDetector
from deep2.geometry import CORNERS
from deep2.operating_point import OperatingPoint
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import fingerprints_of
from deep2.predictions.stored import PREDICTION_COLUMNS, read_stored, write_provenance
from deep2.reports.detection import link_to_index, write_detection_index, write_detection_report
from deep2.reports.overlay import Overlay, writing_overlay
from deep2.tracks import FINDING_COLUMNS
from endocore.account import LeftOut, accounting, enter
from endocore.code_key import code_key
from endocore.errors import InputError, some_of
from endocore.image.footage import Footage
from endocore.io.files import file_digest, key_of, write_json
from endocore.io.outputs import HeldOpenError, writing_result
from endocore.io.tables import TableLike, read_table, write_table
from endocore.parallel.lanes import in_groups, in_order
from endocore.procedures.recording import Recording
from endocore.procedures.spans import Span
from endocore.procedures.store import (
    Entry,
    Stage,
    Store,
    join_tables,
    put_entry,
    read_entry,
    write_entry,
)
from endocore.procedures.weights import Weights, WeightsCheck
from endocore.progress import progress
from endocore.report import notebook_table
from endocore.video import CropLike, Frame, Video, open_video, parse_crop
from endocore.video.clock import mm_ss
from endocore.video.recordings import by_id, recordings_in

logger = logging.getLogger(__name__)

Videos = str | Path | Iterable[str | Path]

INDEX, SUMMARY = "index.html", "summary.csv"
_VIDEO_FILES = [*NETWORK_FILES, *REPLAY_FILES, OVERLAY]
_JOINED_FILES = [INDEX, SUMMARY, FIGURES, FINDINGS, ALERTS, BOXES, PROVENANCE]
_LAYOUTS = TypeAdapter(VideoLayout)

_BEST_BOX: dict[str, type] = {"video_id": str, "best_frame": int}
_BEST_BOX |= dict.fromkeys([*CORNERS, "score"], float)
_FINDING = _BEST_BOX | {"finding": int, "first_s": float, "last_s": float}
_ALERT = _BEST_BOX | {"first_frame": int, "last_frame": int, "start_s": float, "end_s": float}


@dataclass(frozen=True)
class DetectedVideos:
    """All that the folder's tables hold, also from earlier runs.

    findings: `findings.csv`: `video_id`, `finding` (from 1 in each video), `first_s` and `last_s`
        (when its first and last frame begin), and `best_frame`, `score`, `x1`, `y1`, `x2`, `y2`.
    alerts: `alerts.csv`, a row for each run of alerting frames: `video_id`, `first_frame`,
        `last_frame`, `start_s`, `end_s`, and its best box as above.
    videos: for each, `video_id`, `start_s`, `end_s`, `inside_s` (seconds inside the body),
        `clear_share` (of those seconds), `findings`, `alerts`, `alerting_s` and `notes`.
    report, overlay: of the one video that was named; else the index page, and None.
    failures: the cause, by video id. `failed_now` names those of this run.
    left_out: this run's files and columns that were not used, and the folder's videos that are
        not in the tables, with the reasons.
    """

    findings: pd.DataFrame
    alerts: pd.DataFrame
    videos: list[VideoSummary]
    failures: dict[str, str]
    point: OperatingPoint
    overlay: Path | None
    report: Path
    left_out: list[LeftOut]
    precision: str
    failed_now: list[str]
    out: Path

    @cached_property
    def predictions(self) -> Predictions:
        """Every box. After `detect_to_folder`, they are read only when they are asked for."""
        return replace(read_stored(self.out / BOXES), left_out=tuple(self.left_out))

    @property
    def notes(self) -> list[str]:
        return notes_of(self.videos)

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the counts of `findings` and `alerts`, and `videos`, `failures`,
        `left_out`, `operating_point`, `precision`, `overlay` and `report`."""
        return {
            "findings": len(self.findings),
            "alerts": len(self.alerts),
            "videos": [asdict(video) for video in self.videos],
            "failures": self.failures,
            "left_out": [asdict(entry) for entry in self.left_out],
            "precision": self.precision,
            "operating_point": self.point.model_dump(mode="json", exclude={"annotation_keys"}),
            "overlay": self.overlay,
            "report": self.report,
        }

    def _headline(self) -> str:
        videos = f" in {len(self.videos)} videos" if len(self.videos) > 1 else ""
        return (
            f"Findings: {len(self.findings)}{videos}. Alerts: {len(self.alerts)}, at {self.point}"
        )

    def __str__(self) -> str:
        overlay = [f"Overlay: {self.overlay}"] if self.overlay else []
        earlier = [video_id for video_id in self.failures if video_id not in self.failed_now]
        notes = self.notes + [f"Failed in an earlier run: {some_of(earlier)}."] * bool(earlier)
        return "\n".join([self._headline(), *notes, *overlay, f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        rows = (
            [row.video_id, row.finding, mm_ss(row.first_s), mm_ss(row.last_s), f"{row.score:.2f}"]
            for row in self.findings.itertuples()
        )
        notes = [*self.failures.values(), *self.notes, f"Report: {self.report}"]
        header = ["Video", "Finding", "From", "To", "Score"]
        return notebook_table(self._headline(), header, rows, notes)


def _is_overlay(path: Path) -> bool:
    return path.name == OVERLAY and path.with_name(PROVENANCE).exists()


def recordings_to_detect(given: Sequence[Path], has_rate: bool) -> dict[str, Path]:
    if not given:
        raise InputError("No video was given. Name one or more, or a folder of them.")
    found = []
    for path in given:
        # Results may lie in the folder of videos.
        own = [r for r in recordings_in(path, has_rate) if r[1] == path or not _is_overlay(r[1])]
        if not own:
            raise InputError(
                f"{path}: holds no video. Check it. For a folder of frames, add --fps."
            )
        found += own
    return by_id(found)


@dataclass(frozen=True)
class _Job:
    """One video as it was asked for.

    alone: what the run left out, if `folder` is `out` itself, and so no index says it.
    """

    video_id: str
    path: Path
    folder: Path
    span: Span
    fps: float | None
    crop: CropLike | None
    uncovered: bool
    alone: tuple[LeftOut, ...] | None = None

    def open(self) -> Dataset:
        open_video(self.path).frame_count()  # names a file's fault more plainly than a dataset does
        dataset = load_video(self.path, self.fps).with_crop(self.crop)
        if dataset.videos["still"].all():
            raise InputError(
                f"{self.path}: a still has no alerts. Use `deep2 predict` for its boxes."
            )
        dataset.frame_edges(dataset.videos["video_id"][0])  # refuses one without a frame rate
        return replace(dataset, videos=dataset.videos.assign(video_id=self.video_id))

    def recording(self) -> Recording:
        return Recording.of(self.video_id, [self.open().open(self.video_id)])


def _page(run: Run, uncovered: bool) -> dict[str, Any]:
    runner, title = run.detector.runner, run.detector.title
    model = f"Model: {title}. " if title else ""
    subtitle = f"{model}Alerts at {run.point}. Run with {runner.runtime} at {runner.precision}."
    return {"subtitle": subtitle, "synthetic": run.detector.synthetic, "uncovered": uncovered}


def _from_network(
    detector: Detector, video: Video, part: range
) -> Iterator[tuple[Frame, Detections]]:
    yield from detector.follow(video, video.frames_at(part))
    detector.check_boxes()


def _numbers(found: Detections) -> np.ndarray:
    chances = [] if found.probabilities is None else [found.probabilities]
    return np.column_stack([found.boxes, found.scores, found.labels, *chances]).ravel()


def _check_weights(run: Run, store: Store, lone: Entry | None = None) -> Weights:
    """Which stored boxes a user's function would give again: those of `lone`, or else the store's.

    It may remember frames, so it is shown a video from its start.
    """
    if run.detector.key:
        return Weights()
    is_own = lone and lone.model == run.model and lone.network.is_intact(store.out)
    entries = [lone] if lone and is_own else store.intact(run.model)
    check = WeightsCheck(entries, store.row_keys() or ())
    for entry in check.to_show():
        folder, facts = store.out if lone else store.folder(entry.video_id), Facts.of(entry)
        file, (path,) = entry.recording.parts[0], entry.recording.paths
        try:
            video = open_video(path, file.fps).with_crop(facts.crop)
            first, last = facts.part or (0, video.frame_count() - 1)
            part = range(first, last + 1)
            table = stored_detections(folder / BOXES, part, run.detector.classes)
            for stored, (_, now) in zip(
                table, run.detector.follow(video, video.frames_at(part)), strict=True
            ):
                check.add(entry, _numbers(stored), _numbers(now))
                if check.is_settled(entry):
                    break
        except InputError:
            check.refute(entry)
    return check.result()


def _write_stages(
    staging: Path,
    run: Run,
    entry: Entry,
    facts: Facts,
    boxes: BoxLog,
    procedure: FindingsRecorder,
    overlay: Overlay | None,
    alone: Sequence[LeftOut] | None = None,
) -> Entry:
    """Write one video's tables and report. Returns `entry` with its stages and facts."""
    video_id, alerts = entry.video_id, procedure.alerts()
    summary = procedure.summary(alerts)
    left_out = list(dict.fromkeys([*(alone or ()), *facts.left_out]))
    write_table(staging / BOXES, boxes.tables(video_id))
    (staging / LAYOUT).write_bytes(_LAYOUTS.dump_json(procedure.layout))
    network = Stage.of(entry.network.key, staging, NETWORK_FILES)
    write_provenance(staging / BOXES, network.hashes[BOXES], run.provenance([video_id], [facts]))
    write_table(staging / FINDINGS, procedure.findings.table())
    write_table(staging / ALERTS, alerts.assign(synthetic=1) if run.detector.synthetic else alerts)
    write_table(staging / FINDING_BOXES, procedure.finding_boxes())
    key = {"findings_key": procedure.findings_key(facts.fingerprint)}
    write_json(staging / FIGURES, {"summary": asdict(summary), "left_out": left_out} | key)
    page = _page(run, facts.uncovered) | key
    write_detection_report(staging / REPORT, summary, procedure, overlay, left_out=left_out, **page)
    if alone is None:
        link_to_index(staging / REPORT)
    replay = Stage.of(run.replay_key(video_id), staging, REPLAY_FILES)
    known = asdict(replace(facts, summary=summary))
    return replace(entry, network=network, replay=replay, settings=run.settings, facts=known)


def _detect_video(run: Run, job: _Job, store: Store, stored: Entry | None = None) -> Entry:
    """Take a video through the stages that its folder lacks. The boxes of `stored` are trusted."""
    detector, video_id, folder = run.detector, job.video_id, job.folder
    with accounting() as account:
        dataset = job.open()
        video = dataset.open(video_id)
        part, recording = job.span.frames_of(video), Recording.of(video_id, [video])
    earlier = store.earlier(recording) if job.alone is None else read_entry(folder)
    facts = Facts(
        summary=None,
        fingerprint=fingerprints_of(dataset)[video_id],
        crop=str(parse_crop(job.crop)) if job.crop else None,
        part=(int(part[0]), int(part[-1])) if len(part) < video.frame_count() else None,
        release=detector.provenance["release"],
        left_out=tuple(account.left_out),
        uncovered=job.uncovered,
        drawn=key_of(code_key("deep2"), video.fps, job.uncovered, job.alone or ()),
    )
    key = run.boxes_key(recording, facts)
    if earlier and earlier.weights in run.weights.same and earlier.network.is_current(key, folder):
        stored = earlier

    # Boxes, from the stored table or else from the network.
    if stored:
        before = Facts.of(stored)
        is_drawn = before.drawn == facts.drawn and (folder / OVERLAY).is_file()
        if is_drawn and stored.replay.is_current(run.replay_key(video_id), folder):
            if (entry := replace(stored, recording=recording, failure="")) != stored:
                put_entry(folder, entry)
            enter(before.left_out)
            return entry
        facts = replace(facts, release=before.release)
        table = stored_detections(folder / BOXES, part, detector.classes)
        pairs: Iterator[tuple[Frame, Detections]] = zip(video.frames_at(part), table, strict=True)
    else:
        pairs = _from_network(detector, video, part)

    # Alerts, findings and the overlay, in the one pass that decodes the video.
    layout = VideoLayout.of(video, part, detector.notes_on(video.path))
    procedure = FindingsRecorder(video_id, layout, detector, run.point, run.is_polyp)
    # A replay simply replaces the last one, of which the earlier joined tables keep the rows.
    extends = bool(stored) and job.alone is None
    with (
        writing_result(folder, _VIDEO_FILES, dataset.files(), extends=extends) as staging,
        TemporaryFile(dir=staging.parent) as log,
    ):
        boxes, shown = BoxLog(log, detector.classes), (job.uncovered, detector.synthetic)
        with (
            accounting() as decoded,
            writing_overlay(staging / OVERLAY, video, layout.edges[0], *shown) as overlay,
        ):
            footage = Footage(overlay.view)

            def record(group: list[tuple[Frame, Detections]]) -> None:
                frames = [frame for frame, _ in group]
                for frame, found in group:
                    boxes.add(frame.index, found)
                overlay.add(frames, [procedure.add(frame.index, found) for frame, found in group])
                footage.add(frames)

            counted = progress(pairs, f"Detecting in {video_id}", len(part))
            # On a lane of its own, so that decoding never waits for it.
            list(in_order(record, in_groups(counted, video.size), lanes=1, waiting=0))
        procedure.layout = replace(layout, stretches=footage.stretches(layout.edges[-1]))
        facts = replace(facts, left_out=tuple(dict.fromkeys([*facts.left_out, *decoded.left_out])))

        # Tables and the report.
        weights = stored.weights if stored else run.weights.own
        entry = Entry(recording, run.model, Stage(key), weights=weights)
        entry = _write_stages(staging, run, entry, facts, boxes, procedure, overlay, job.alone)
        write_entry(staging, entry, folder)
    return entry


def _refresh(run: Run, store: Store, entry: Entry) -> Entry:
    """An earlier run's video under this run's threshold and filter. No network runs.

    It is drawn again if it has an overlay and its file is at hand. Else only its tables are made.
    """
    video_id, folder = entry.video_id, store.folder(entry.video_id)
    if entry.replay.is_current(run.replay_key(video_id), folder):
        return entry
    if LAYOUT not in entry.network.hashes:
        raise InputError("an earlier release made its findings, so run the command on it again")
    layout, facts = _LAYOUTS.validate_json((folder / LAYOUT).read_bytes()), Facts.of(entry)
    # Stored predictions know only the videos that were named.
    can_draw = entry.recording.is_at_hand() and not isinstance(run.detector, StoredDetector)
    if can_draw and (folder / OVERLAY).is_file():
        (file,), span = entry.recording.paths, Span(layout.edges[0], layout.edges[-1])
        job = _Job(video_id, file, folder, span, layout.fps, facts.crop, facts.uncovered)
        return _detect_video(run, job, store, entry)
    procedure = FindingsRecorder(video_id, layout, run.detector, run.point, run.is_polyp)
    table = stored_detections(folder / BOXES, layout.part, run.detector.classes)
    # An overlay that cannot be drawn again moves to `earlier`, with the tables that it shows.
    with (
        writing_result(folder, _VIDEO_FILES, extends=not (folder / OVERLAY).exists()) as staging,
        TemporaryFile(dir=staging.parent) as log,
    ):
        boxes = BoxLog(log, run.detector.classes)
        for index, found in zip(layout.part, table, strict=True):
            boxes.add(index, found)
            procedure.add(index, found)
        facts = replace(facts, uncovered=False, drawn="")
        entry = _write_stages(staging, run, entry, facts, boxes, procedure, None)
        write_entry(staging, entry, folder)
    return entry


def _list_lone_result(store: Store, run: Run) -> None:
    """Give the one video whose results lie in `out` itself a folder among the others."""
    entry = read_entry(store.out)
    if not entry or not entry.network.hashes or store.entry(entry.video_id):
        return
    folder = store.folder(entry.video_id)
    with writing_result(folder) as staging:
        for name in _VIDEO_FILES:
            if (store.out / name).is_file():
                shutil.copy(store.out / name, staging)
        if entry.replay.is_intact(staging):
            link_to_index(staging / REPORT)
            entry = replace(
                entry, replay=Stage.of(entry.replay.key, staging, [*entry.replay.hashes])
            )
        write_entry(staging, entry, folder)


def _join(
    store: Store, run: Run, fresh: Sequence[str], failed: Mapping[str, str], left_out: list[LeftOut]
) -> tuple[list[VideoSummary], dict[str, str]]:
    """Write the joined tables and the index. Returns their videos, and the folder's failures."""
    listing, entries = store.listing(run.model, run.weights.joined, fresh), []
    for entry in listing.entries:
        with listing.omitting_on_error(entry):
            entries.append(entry if entry.video_id in fresh else _refresh(run, store, entry))
    omitted = listing.enter_omitted()
    failures, cautions = listing.failures | dict(failed), run.weights.cautions(entries)
    each, video_ids = list(map(Facts.of, entries)), [entry.video_id for entry in entries]
    videos = [facts.summary for facts in each if facts.summary]
    folders = list(map(store.folder, video_ids))
    with store.joining(entries) as staging:
        for name, columns in [
            (FINDINGS, FINDING_COLUMNS),
            (ALERTS, list(_ALERT)),
            (BOXES, list(PREDICTION_COLUMNS)),
        ]:
            join_tables(staging / name, [folder / name for folder in folders], columns)
        write_provenance(
            staging / BOXES, file_digest(staging / BOXES), run.provenance(video_ids, each)
        )
        columns = [field.name for field in fields(VideoSummary) if field.name != "notes"]
        write_table(staging / SUMMARY, pd.DataFrame(map(asdict, videos), columns=columns))
        write_json(staging / FIGURES, {"videos": list(map(asdict, videos)), "failures": failures})
        links = [(folder / REPORT).relative_to(store.out).as_posix() for folder in folders]
        write_detection_index(
            staging / INDEX,
            dict(zip(links, videos, strict=True)),
            failures,
            left_out,
            omitted,
            notes=[*notes_of(videos), *cautions, *store.uncovered_notes()],
            **_page(run, any(facts.uncovered for facts in each)),
        )
    for note in cautions:
        logger.warning("%s", note)
    return videos, failures


def _detect_many(
    store: Store, run: Run, jobs: Mapping[str, _Job], left_out: list[LeftOut]
) -> tuple[list[VideoSummary], dict[str, str], list[str]]:
    """Returns every video in the tables, the folder's failures, and the ids of failed `jobs`."""
    with store.lock():
        _list_lone_result(store, run)
        given, recordings = {video_id: [job.path] for video_id, job in jobs.items()}, []
        for video_id in store.maybe_renamed(given):
            with suppress(InputError):  # it fails again when its turn comes
                recordings.append(jobs[video_id].recording())
        store.follow_renames(given, recordings)
    run = replace(run, weights=_check_weights(run, store))
    fresh, failed = [], {}
    for video_id, job in jobs.items():
        try:
            fresh.append(_detect_video(run, job, store).video_id)
        except HeldOpenError:
            raise
        except InputError as error:
            failed[video_id] = str(error)
    with store.lock():
        if store.record_failures(failed, fresh):
            videos, failures = _join(store, run, fresh, failed, left_out)
    if not fresh:
        raise InputError("\n".join(failed.values()))
    return videos, failures, list(failed)


def detect_to_folder(
    video: Videos,
    out: str | Path,
    *,
    model: Model | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    crop: CropLike | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    predictions: TableLike | Predictions | None = None,
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    columns: Mapping[str, str] | None = None,
    uncovered: bool = False,
) -> DetectedVideos:
    """Write the same files as `detect`, without ever holding all the boxes in memory."""
    given = [Path(video)] if isinstance(video, str | os.PathLike) else list(map(Path, video))
    span, rectangle = Span.between(start, end), parse_crop(crop) if crop else None
    if model is not None and predictions is not None:
        raise InputError("Both a model and predictions were given. Give one of them.")
    with accounting(columns) as account:
        out, paths = Path(out), recordings_to_detect(given, fps is not None)
        if predictions is None:
            detector = load_detector(model, runtime=runtime, precision=precision)
        else:
            reading: dict[str, Any] = {"format": prediction_format, "vid_stride": vid_stride}
            detector = StoredDetector(predictions, paths, fps=fps, labels=labels, **reading)
        account.check_columns()
        point = alerting_point(detector, threshold, k, n)
        run = Run(
            detector, point, alerting_classes(detector, labels if predictions is None else None)
        )

        store = Store(out, _JOINED_FILES, list(paths.values()))
        store.prepare()
        migrate(store, run, paths.values())
        jobs = {
            video_id: _Job(video_id, path, store.folder(video_id), span, fps, rectangle, uncovered)
            for video_id, path in paths.items()
        }
        job = next(iter(jobs.values()))
        is_one = given == [job.path]
        if is_one and not store.entries():
            job = replace(job, folder=out, alone=tuple(account.left_out))
            run = replace(run, weights=_check_weights(run, store, lone := read_entry(out)))
            summary = Facts.of(_detect_video(run, job, store)).summary
            if lone and lone.video_id != job.video_id:
                logger.warning("To collect videos in one table, name their folder instead.")
            videos = [summary] if summary else []
            failures, failed_now = dict[str, str](), list[str]()
        else:
            videos, failures, failed_now = _detect_many(store, run, jobs, account.left_out)
    for note in [] if uncovered else store.uncovered_notes():
        logger.warning("%s", note)
    return DetectedVideos(
        findings=read_table(out / FINDINGS, _FINDING, own=True),
        alerts=read_table(out / ALERTS, _ALERT, own=True).drop(
            columns="synthetic", errors="ignore"
        ),
        videos=videos,
        failures=failures,
        point=point,
        overlay=job.folder / OVERLAY if is_one else None,
        report=job.folder / REPORT if is_one else out / INDEX,
        left_out=account.left_out,
        precision=detector.runner.precision,
        failed_now=failed_now,
        out=out,
    )


def detect(
    video: Videos,
    out: str | Path,
    *,
    model: Model | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    crop: CropLike | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    predictions: TableLike | Predictions | None = None,
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    columns: Mapping[str, str] | None = None,
    uncovered: bool = False,
) -> DetectedVideos:
    """Write the overlay, tables and report of a video, of several, or of a folder of them.

    A rerun skips finished videos, and another threshold or filter runs no network on them. Among
    several, one that fails is listed in `failures`.

    video: a folder's videos are named by their path inside it. With `fps`, a folder of frames is
        one video.
    start, end: seconds, or text such as "1:30". Frame numbers and times stay those of the whole
        video, and the filter and a model's memory begin at `start`. An evaluation refuses such
        boxes unless the dataset's `ignore.csv` lists all other frames.
    labels: the model's classes that are polyps, where their names do not say.
    predictions: stored boxes to draw in place of a model's, in any format that `read_predictions`
        takes. Videos are matched by content if we predicted them, and else by id or file name.
    columns: our headings and those of `predictions`, as in `{"score": "confidence"}`.
    uncovered: show whole frames as filmed, with any names, panels and faces.
    """
    result = detect_to_folder(**locals())
    _ = result.predictions  # read now, since a later run may replace the table
    return result
