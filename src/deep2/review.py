"""The search for subtle polyps: a reader classes the false alarms of polyp-free procedures."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from deep2.data import Dataset, load_dataset, write_native
from deep2.data.exports.native import relative_path
from deep2.data.formats import native
from deep2.data.loading import open_dataset
from deep2.detectors import Model
from deep2.evaluation.sources import BoxSource, videos_to_score
from deep2.metrics.best_point import cautions_on, data_name
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.curve import filters_for
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.metrics.review import (
    RECORD_FILE,
    Alarm,
    Counted,
    Reading,
    ReviewRecord,
    alarms_to_review,
    check_reviewed,
    classed_alarms,
    count_answers,
    read_record,
    sample_procedures,
    with_answers,
)
from deep2.operating_point import Budget
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import fingerprints_of
from deep2.reports.review import (
    FILES,
    FINDINGS_FILE,
    AlarmClip,
    clip_names,
    describe_review,
    rates_table,
    write_findings,
    write_review,
)
from endocore.account import accounting, enter, leave_out
from endocore.errors import InputError, some_of
from endocore.image.view import Tally, View, view_of
from endocore.io.files import safe_name
from endocore.io.outputs import check_result, writing_result
from endocore.io.tables import TableLike
from endocore.io.tables.paths import file_and_sheet
from endocore.parallel.lanes import in_order, usable_cores
from endocore.progress import progress
from endocore.report import notebook_table
from endocore.video import CropLike, Video, open_video, write_video

SIDE = 640
BOX_COLOUR = (0, 255, 0)
BOX_MARGIN = 4
STILL_QUALITY = 92
# Earlier releases hid a frame by making it black. Its box was still drawn.
_BLACK, _MOST_LIT = 24, 0.03


def _draw_box(picture: np.ndarray, view: View, box: tuple[float, ...]) -> None:
    """Draw a line just outside the box, so that it hides none of the finding."""
    corners = view.on_picture([box]).reshape(2, 2) + np.array([[-BOX_MARGIN], [BOX_MARGIN]])
    top_left, bottom_right = corners.round().clip(0, np.subtract(view.size, 1)).astype(int).tolist()
    cv2.rectangle(picture, top_left, bottom_right, BOX_COLOUR, 2)


def _write_clip(path: Path, video: Video, view: View, edges: np.ndarray, alarm: Alarm) -> AlarmClip:
    shown, boxes = alarm.shown_frames(edges), {box[0]: box[1:] for box in alarm.boxes}
    times = edges[shown.start : shown.stop + 1] - edges[shown.start]
    hidden, still = dict[int, str](), None
    with write_video(path, len(shown) / times[-1], view.size) as writer:
        for frame in video.frames_at(shown):
            picture, index = view.picture(frame), frame.index
            if reason := view.hidden(frame):
                hidden[index] = reason
            if index in boxes:
                _draw_box(picture, view, boxes[index])
                # If the best frame is hidden, the nearest one with a box stands in.
                rank = bool(reason), abs(index - alarm.peak_frame)
                still = (rank, index, picture) if still is None or rank < still[0] else still
            writer.write(picture, times[index - shown.start])
    _, best, picture = still or (None, index, picture)
    Image.fromarray(picture).save(path.with_suffix(".jpg"), quality=STILL_QUALITY)
    return AlarmClip(times.round(4).tolist(), best - shown.start, hidden, is_blind=best in hidden)


def write_clips(
    video: Video, edges: np.ndarray, alarms: Mapping[Path, Alarm], uncovered: bool = False
) -> tuple[dict[Path, AlarmClip], Tally]:
    """Writes one video's clips, each with its still beside it. Returns what they show."""
    view = view_of(video, SIDE, uncovered=uncovered)
    clips = {path: _write_clip(path, video, view, edges, alarm) for path, alarm in alarms.items()}
    return clips, view.tally


def black_frames(clip: Path, shown: range) -> list[int]:
    """The frames of a video that a clip of an earlier release hid."""
    frames = zip(shown, open_video(clip).frames(), strict=False)
    return [index for index, frame in frames if (frame.image()[..., 0] > _BLACK).mean() < _MOST_LIT]


class Review(ReviewRecord):
    def _repr_html_(self) -> str:
        title = f"{describe_review(self.summary)}. Point: {self.point}"
        rows = [
            [one.video_id, f"{one.start_s:.1f}", f"{one.duration_s:.2f}"] for one in self.alarms
        ]
        header = ["Video", "From, s", "For, s"]
        return notebook_table(title, header, rows, self.notes, synthetic=self.synthetic)


def _with_hidden(review: Review, clips: list[AlarmClip], tally: Tally) -> Review:
    """The review with the frames that its clips hid, which no answer may label."""
    hidden: dict[str, set[int]] = {}
    for alarm, clip in zip(review.alarms, clips, strict=True):
        if clip.hidden:
            hidden.setdefault(alarm.video_id, set()).update(clip.hidden)
    reasons = ", ".join(sorted({reason for clip in clips for reason in clip.hidden.values()}))
    with accounting() as account:
        why = f"hidden in the clips ({reasons}); --uncovered shows them"
        leave_out("frame", hidden, why, sum(map(len, hidden.values())))
    shown = {
        "hidden": {video_id: sorted(frames) for video_id, frames in hidden.items()},
        "blind": [number for number, clip in enumerate(clips, 1) if clip.is_blind],
        "covered": str(tally) if clips else "",
        "left_out": [*review.left_out, *account.left_out],
    }
    return review.model_copy(update=shown)


def _write(review: Review, dataset: Dataset, folder: Path) -> Review:
    # Setting it aside would not do: a page that is still open would play the new clips.
    before = read_record(folder) if (folder / RECORD_FILE).exists() else review
    if (before.patients, before.alarms) != (review.patients, review.alarms):
        raise InputError(
            f"{folder}: holds another review, which a reader may be using. Choose another folder."
        )
    with writing_result(folder) as staging:
        paths = [staging / name for name in clip_names(review)]
        by_video: dict[str, dict[Path, Alarm]] = {}
        for path, alarm in zip(paths, review.alarms, strict=True):
            by_video.setdefault(alarm.video_id, {})[path] = alarm

        def cut(video_id: str) -> tuple[dict[Path, AlarmClip], Tally]:
            video, edges = dataset.open(video_id), dataset.frame_edges(video_id)
            return write_clips(video, edges, by_video[video_id], review.uncovered)

        done = list(
            progress(in_order(cut, by_video, usable_cores()), "Cutting clips", len(by_video))
        )
        by_path = {path: clip for clips, _ in done for path, clip in clips.items()}
        clips = [by_path[path] for path in paths]
        review = _with_hidden(review, clips, sum((tally for _, tally in done), Tally()))
        write_review(review, clips, staging)
    return review


def make_review(
    dataset: str | Path | Dataset,
    out: str | Path,
    *,
    model: Model | None = None,
    predictions: TableLike | Predictions | None = None,
    split: str | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    protocol: str | Protocol = "deep2",
    merge_gap: float | None = None,
    procedures: int = 200,
    seed: int = 0,
    with_polyps: bool = False,
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    crop: CropLike | None = None,
    columns: Mapping[str, str] | None = None,
    uncovered: bool = False,
    **reading: Any,
) -> Review:
    """Write `review.html` and its clips into `out`, for up to `procedures` polyp-free videos.

    The detector, split and operating point are settled as in `evaluate`.
    with_polyps: also sample videos that show a polyp, as when the answers are for training.
    columns: our headings and those of the tables, as in `{"patient_id": "USUBJID"}`.
    uncovered: show whole frames as filmed, with any names, panels and faces.
    """
    protocol, folder = find_protocol(protocol).changed(merge_gap_s=merge_gap), Path(out)
    with accounting(columns) as account:
        whole = open_dataset(dataset, **reading).with_crop(crop)
        scored = videos_to_score(whole, split)
        sample = sample_procedures(scored, procedures, seed, with_polyps)
        source = BoxSource(whole, model, predictions, prediction_format, vid_stride)
    check_result(folder, FILES, source.inputs)
    notes = source.check_unseen(sample, asked_by_split=bool(split))
    point = source.given_point(threshold, k, n, protocol) or source.choose_on(
        source.choosing_split(scored, protocol) or split, Budget(), protocol, filters_for(k, n)
    )
    if point is None:
        raise InputError(
            f"No threshold and filter detect any polyp within the limits of {Budget()}. Give a "
            "threshold with --threshold."
        )
    if len(sample.videos) < procedures:
        kind = "videos" if with_polyps else "polyp-free videos"
        notes.append(f"There are only {len(sample.videos)} {kind}, so the sample holds them all.")
    found, timeline = source.predictions(sample), Timeline(sample)
    if silent := sorted(set(sample.videos["video_id"]) - set(found.boxes["video_id"].unique())):
        notes.append(
            f"{len(silent)} of {len(sample.videos)} procedures have no prediction, and count as "
            f"having no false alarm: {some_of(silent)}."
        )
    alarms = alarms_to_review(Events(Replay(timeline, found.boxes), point), protocol)
    if not alarms:
        notes.append("There is no false alarm to review. Lower --threshold to see fainter ones.")
    review = Review(
        data=data_name(sample),
        seed=seed,
        point=point,
        protocol=str(protocol),
        synthetic=bool(sample.synthetic or found.provenance.get("synthetic")),
        notes=[
            *notes,
            *sample.notes,
            *cautions_on(point, timeline),
            *found.provenance.get("notes", ()),
        ],
        patients=dict(sample.videos[["video_id", "patient_id"]].to_numpy().tolist()),
        alarms=alarms,
        with_polyps=with_polyps,
        dataset=relative_path(whole.source, folder),
        reading=Reading(
            format=reading.get("format"), fps=reading.get("fps"), labels=whole.labels or None
        ),
        fingerprints=fingerprints_of(sample, {alarm.video_id for alarm in alarms}),
        videos_given=len(whole.videos),
        left_out=account.left_out,
        uncovered=uncovered,
    )
    return _write(review, sample, folder)


@dataclass(frozen=True)
class ReviewAnswers(Counted):
    """The readers' answers, counted. `dataset` is a copy that holds them, if asked for."""

    report: Path
    dataset: Dataset | None = None

    def _repr_html_(self) -> str:
        summary = self.summary
        title, rates = describe_review(summary), rates_table(summary["rates"])
        return notebook_table(title, *rates, summary["notes"], synthetic=summary["synthetic"])


def _reviewed(folder: Path, review: ReviewRecord, given: str | Path | Dataset | None) -> Dataset:
    if isinstance(given, Dataset):
        return given
    if given is None and not (review.dataset and (folder / review.dataset).exists()):
        raise InputError(
            f"{folder}: the dataset that was reviewed cannot be found from here. Name it with "
            "--dataset."
        )
    path = given or (folder / review.dataset).resolve()
    if native.recognises(Path(path)):
        return load_dataset(path, fps=review.reading.fps, labels=review.reading.labels)
    return load_dataset(path, **review.reading.model_dump())


def _with_black_frames(folder: Path, review: ReviewRecord, dataset: Dataset) -> ReviewRecord:
    """A review of an earlier release, with the hidden frames that its clips show as black."""
    hidden, blind = dict[str, set[int]](), []
    for number, (alarm, name) in enumerate(zip(review.alarms, clip_names(review), strict=True), 1):
        shown = alarm.shown_frames(dataset.frame_edges(alarm.video_id))
        black = set(black_frames(folder / name, shown)) if (folder / name).exists() else set()
        hidden.setdefault(alarm.video_id, set()).update(black)
        blind += [number] * all(box[0] in black for box in alarm.boxes if box[0] in shown)
    frames = {video_id: sorted(own) for video_id, own in hidden.items()}
    return review.model_copy(update={"hidden": frames, "blind": blind})


def _results_name(answers: TableLike) -> str:
    if not isinstance(answers, str | Path):
        return "findings-answers"
    file, sheet = file_and_sheet(answers)
    return f"findings-{file.stem}" + (f"-{safe_name(sheet)}" if sheet else "")


def read_review(
    folder: str | Path,
    answers: TableLike,
    intervals: str = "patient",
    *,
    out: str | Path | None = None,
    dataset: str | Path | Dataset | None = None,
    columns: Mapping[str, str] | None = None,
) -> ReviewAnswers:
    """Count the `answers` saved from the review in `folder`, and write the results there.

    They go to a subfolder named after the answers file. Results of other answers of that name move
    to `earlier` inside it.

    out: a folder for a copy of the dataset with the answers as polyps and hard negatives.
    dataset: what to copy, if not the one that was reviewed, or if that has moved.
    columns: our headings and those of the tables, as in `{"class": "Diagnosis"}`.
    """
    if isinstance(answers, list | tuple):
        raise InputError("--answers takes one reader's file. Count each reader's in turn.")
    folder = Path(folder)
    inputs = [file_and_sheet(answers)[0]] if isinstance(answers, str | Path) else []
    if dataset is not None and out is None:
        raise InputError("--dataset names what to copy with the answers. Give --out for the copy.")
    review, original, copy = read_record(folder), None, None
    with accounting(columns) as account:
        enter(review.left_out)
        if out is not None:
            original = _reviewed(folder, review, dataset)
            if Path(out).resolve() == original.source.resolve():
                raise InputError(f"{out}: is an input of this job. Choose a new folder for --out.")
            check_reviewed(original, review)
            if review.hidden is None:
                review = _with_black_frames(folder, review, original)
        classed = classed_alarms(answers, review)
    review = review.model_copy(update={"left_out": account.left_out})
    counted = count_answers(review, classed, intervals)
    if original is not None and out is not None:
        write_native(with_answers(original, review, classed), out, inputs)
        copy = load_dataset(out, labels=original.labels)
    results = folder / _results_name(answers)
    with writing_result(results, inputs=inputs) as staging:
        write_findings(counted, review, staging)
    return ReviewAnswers(**vars(counted), report=results / FINDINGS_FILE, dataset=copy)
