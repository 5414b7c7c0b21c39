"""Sample polyp-free procedures, and write the page on which their false alarms are classed."""

from pathlib import Path
from typing import Any

from deep2.data import Dataset
from deep2.data.exports.native import relative_path
from deep2.data.loading import open_dataset
from deep2.detectors import Model
from deep2.evaluation.sources import Source, videos_to_score
from deep2.metrics.best_point import cautions_on, data_name
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.curve import filters_for
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.metrics.review.record import RECORD_FILE, Alarm, Reading, ReviewRecord, read_record
from deep2.metrics.review.sample import alarms_to_review, sample_procedures
from deep2.operating_point import Budget
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import fingerprints_of
from deep2.reports import tables
from deep2.reports.review import FILES, clip_names, write_review
from deep2.review.clips import write_clips
from endocore.errors import InputError, some_of
from endocore.io.outputs import check_result, writing_result
from endocore.parallel.lanes import in_order, usable_cores
from endocore.progress import progress
from endocore.report import notebook_table
from endocore.video import CropLike


class Review(ReviewRecord):
    def _repr_html_(self) -> str:
        title = f"{tables.describe_review(self.summary)}. Point: {self.point}"
        rows = [
            [one.video_id, f"{one.start_s:.1f}", f"{one.duration_s:.2f}"] for one in self.alarms
        ]
        header = ["Video", "From, s", "For, s"]
        return notebook_table(title, header, rows, self.notes, synthetic=self.synthetic)


def _write(review: Review, dataset: Dataset, folder: Path) -> None:
    # Setting it aside would not do: a page that is still open would play the new clips.
    if (folder / RECORD_FILE).exists() and read_record(folder).key != review.key:
        raise InputError(
            f"{folder}: holds another review, which a reader may be using. Choose another folder."
        )
    with writing_result(folder) as staging:
        by_video: dict[str, dict[Path, Alarm]] = {}
        for clip, alarm in zip(clip_names(review), review.alarms, strict=True):
            by_video.setdefault(alarm.video_id, {})[staging / clip] = alarm

        def cut(video_id: str) -> None:
            write_clips(dataset.open(video_id), dataset.frame_edges(video_id), by_video[video_id])

        list(progress(in_order(cut, by_video, usable_cores()), "Cutting clips", len(by_video)))
        write_review(review, staging)


def make_review(
    dataset: str | Path | Dataset,
    out: str | Path,
    *,
    model: Model | None = None,
    predictions: str | Path | Predictions | None = None,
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
    **reading: Any,
) -> Review:
    """Write `review.html` and its clips into `out`, for up to `procedures` polyp-free videos.

    The detector, split and operating point are settled as in `evaluate`.
    with_polyps: also sample videos that show a polyp, as when the answers are for training.
    """
    protocol, folder = find_protocol(protocol).changed(merge_gap_s=merge_gap), Path(out)
    whole = open_dataset(dataset, **reading).with_crop(crop)
    scored = videos_to_score(whole, split)
    sample = sample_procedures(scored, procedures, seed, with_polyps)
    source = Source(whole, model, predictions, prediction_format, vid_stride)
    check_result(folder, FILES, source.inputs)
    notes = source.check_unseen(sample, asked_by_split=bool(split))
    point = source.given_point(threshold, k, n) or source.choose_on(
        source.choosing_split(scored) or split, Budget(), protocol, filters_for(k, n)
    )
    if point is None:
        raise InputError(
            f"No operating point finds a polyp within {Budget()}. Give one with --threshold."
        )
    if len(sample.videos) < procedures:
        kind = "videos" if with_polyps else "polyp-free videos"
        notes.append(f"All {len(sample.videos)} {kind} were taken; there are no more.")
    found, timeline = source.predictions(sample), Timeline(sample)
    if silent := sorted(set(sample.videos["video_id"]) - set(found.boxes["video_id"].unique())):
        notes.append(
            f"{len(silent)} of {len(sample.videos)} procedures have no prediction, and count as "
            f"having no alarm: {some_of(silent)}."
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
        notes=[*notes, *sample.notes, *cautions_on(point, timeline)],
        patients=dict(sample.videos[["video_id", "patient_id"]].to_numpy().tolist()),
        alarms=alarms,
        with_polyps=with_polyps,
        dataset=relative_path(whole.source, folder),
        reading=Reading(
            format=reading.get("format"), fps=reading.get("fps"), labels=whole.labels or None
        ),
        fingerprints=fingerprints_of(sample, {alarm.video_id for alarm in alarms}),
    )
    _write(review, sample, folder)
    return review
