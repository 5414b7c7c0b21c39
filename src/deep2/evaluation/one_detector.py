"""`deep2 eval` as a function."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from deep2.data import Dataset
from deep2.detectors import Model
from deep2.evaluation.sources import BoxSource, Stored, open_for, strike_used, videos_to_score
from deep2.metrics.curve import Filters, filters_for
from deep2.metrics.intervals import Intervals
from deep2.metrics.measures.conditions import by_conditions
from deep2.metrics.measures.masks import ScoredMask
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.metrics.summary import Results, summarise
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions
from deep2.reports import evaluation as reports
from deep2.reports import figures, tables
from deep2.reports.failures import check_limit
from endocore.account import accounting, enter, leave_out
from endocore.errors import InputError
from endocore.io.outputs import check_result, writing_result
from endocore.report import latex_table, loading_plots, markdown_table, notebook_table
from endocore.video import CropLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Evaluation(Results):
    """One detector's results. The page "Polyp metrics" defines each figure.

    summary: what `metrics.json` holds. Beside the figures, it has the operating point
        (`threshold`, `k`, `n`, `filter_fps`, `chosen_on`), what was scored (`data`, `videos`,
        `stills`, `patients`, `polyps`, `minutes`, `fps`, `in_view_frames`, `polyp_free_frames`),
        the settings (`budget`, `protocol`, `intervals`, `provenance`), and what a reader should
        know (`notes`, `synthetic`, `provisional`, `within_budget`, `chosen_on_scored_data`,
        `trained_on_scored_data`, `videos_without_predictions`, `withheld_columns`, `left_out`).
    metrics: the same figures as typed values, such as `metrics.found.sensitivity.low`.
    left_out: the files, columns and rows of the input that were not used, each with its reason.
    point: the operating point, or `None` if none fits the budgets.
    polyps: a row for each polyp, with `time_in_view_s`, `detected`, `localised`, `latency_s`,
        `hitting_findings`, `hitting_alerts` and your own columns. A miss has its `cause`, the
        `best_score` of any box on it, and the `best_frame` that the report shows.
    alarms: a row for each false alarm, with `start_s`, `duration_s`, `peak_frame`, `peak_score`,
        `cause`, and `polyp_gap_s`, the seconds to the nearest frame with a polyp in view.
    videos: a row for each video, with its `minutes`, `false_alarms` and `false_frames`.
    missed_boxes, false_boxes: the failures in stills, each with its `cause`.
    masks: for a segmenter, a row for each picture with its `dice` and other figures.
    curve: exact counts by `k`, `n` and `threshold`. Past 2,000 distinct scores it keeps a spread
        of thresholds and those that matter, though the search still covers every one.
    precision_recall: COCO's interpolated precision at IoU 0.5 for 101 recalls, and the threshold
        that reaches each.
    report: the path of `report.html`, if `out` was given.
    """

    report: Path | None = None
    inputs: Sequence[Path] = ()
    _whole: Dataset | None = None

    def _repr_html_(self) -> str:
        title = (
            f"{tables.describe_data(self)}. Operating point: {tables.point_and_origin(self.point)}"
        )
        table = tables.results_table(self)
        return notebook_table(title, *table, self.notes, synthetic=self.synthetic)

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """Frame sensitivity by size, distance from the edge, blur and brightness. Reads frames."""
        intervals = Intervals(self.intervals)
        return by_conditions(self.events, intervals) if self.events else pd.DataFrame()

    def figure(self, name: str = "curve") -> "Figure":
        """`curve`, `precision_recall`, `time_in_view`, `endoscopist` or `froc`, for matplotlib."""
        return figures.draw(name, {"": self})

    def latex(self) -> str:
        """The results as a table for a paper. It needs the `booktabs` package."""
        return reports.paper_table(self, latex_table)

    def markdown(self) -> str:
        """The same table as Markdown."""
        return reports.paper_table(self, markdown_table)

    def save(
        self, folder: str | Path, pictures: int | None = None, uncovered: bool = False
    ) -> Path:
        """Write what `deep2 eval --out` does, and return the report's path.

        That is `report.html`, `metrics.json`, `metrics.tex` and `metrics.md`, each `figure` as SVG
        and PDF, and each table that has rows: `per_polyp.csv`, `per_alarm.csv`, `per_video.csv`,
        `missed_boxes.csv`, `false_boxes.csv`, `curve.csv`, `frontier.csv`, `precision_recall.csv`,
        `per_mask.csv`, `by_mask_groups.csv`, `froc.csv`, `by_conditions.csv`, and
        `by_NAME.csv` for each `table`.
        """
        check_limit(pictures)
        whole = self._whole or self.replay.timeline.dataset
        with writing_result(folder, inputs=self.inputs) as staging:
            reports.write_evaluation(self, whole, self.conditions, staging, pictures, uncovered)
        return Path(folder) / reports.PAGE_FILE


def evaluate_predictions(
    dataset: Dataset,
    predictions: Predictions,
    point: OperatingPoint | None = None,
    protocol: str | Protocol = "deep2",
    budget: Budget | None = None,
    *,
    choose_among: Filters = None,
    intervals: str = "patient",
    by: Sequence[str] = (),
    significant: Sequence[str] = (),
    notes: Sequence[str] = (),
    detector: str | None = None,
    masks: Mapping[tuple[str, int], ScoredMask] | None = None,
) -> Evaluation:
    """Score every video of `dataset`, at `point` or else at the best one on this very data.

    `detector` is its name in the report. `masks` is for `evaluate`, which scores a segmenter's.
    """
    with accounting() as account:
        enter([*dataset.left_out, *predictions.left_out])
        results = summarise(
            dataset,
            predictions,
            point,
            protocol,
            budget,
            choose_among=choose_among,
            intervals=intervals,
            by=by,
            significant=significant,
            notes=notes,
            detector=detector,
            masks=masks,
        )
        withheld = results.scored.withheld_columns
        leave_out(
            "column",
            withheld,
            "may identify a person; if one does not, name it with --by to use it",
        )
        hidden = results.replay.timeline.unseen_polyps
        leave_out("row", hidden["video_id"].unique(), "polyps only in ignored frames", len(hidden))
    return Evaluation(**vars(replace(results, left_out=account.left_out)))


def evaluate(
    dataset: str | Path | Dataset,
    *,
    model: Model | None = None,
    predictions: Stored | None = None,
    split: str | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    protocol: str | Protocol = "deep2",
    merge_gap: float | None = None,
    budget: Budget | None = None,
    choose_on: str | None = None,
    intervals: str = "patient",
    by: Sequence[str] = (),
    significant: Sequence[str] = (),
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    crop: CropLike | None = None,
    out: str | Path | None = None,
    pictures: int | None = None,
    uncovered: bool = False,
    columns: Mapping[str, str] | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a detector on a dataset's `split` (by default test, else val, else all).

    model: whatever `load_detector` takes, such as a model folder or a function of a frame.
        With neither it nor `predictions`, the starter model is scored.
    predictions: stored boxes, as a path, a DataFrame or `Predictions`; or a folder of masks.
    threshold, k, n: the operating point. Without a threshold, a model's stored point applies.
        Failing that, one is chosen within `budget`: on the split `choose_on`, else on val when
        test is scored, else on the scored videos themselves.
    protocol, merge_gap: the counting rules, by name or as a `Protocol`.
    intervals: `patient`, or `normal` for the paper's approximation.
    by: columns of polyps or videos to give results by. By default all with up to 12 groups.
    significant: the `histology` values that are clinically significant.
    crop: the endoscope's picture as x1, y1, x2, y2, where the layout is known.
    out: a folder for the metrics, tables, figures and report.
    pictures: how many failures the report may show a picture of, at about 40 kB each. By default
        300, and fewer for video over half a megapixel: 72 at 1080p, and at least 60.
    uncovered: show the report's frames whole and as filmed, with any names and faces.
    columns: your tables' headings by ours, such as `{"patient_id": "USUBJID"}`.
    reading: `format`, `fps` and `labels`, as `load_dataset` takes them.
    """
    protocol = find_protocol(protocol).changed(merge_gap_s=merge_gap)
    budget = protocol.with_its_limits(budget)
    method = Intervals(intervals).method
    check_limit(pictures)
    if choose_on and threshold is not None:
        raise InputError("Both a threshold and a split to choose one on were given. Give one.")
    with accounting(columns) as account:
        whole = open_for(protocol, dataset, **reading).with_crop(crop)
        scored = videos_to_score(whole, split)
        source = BoxSource(whole, model, predictions, prediction_format, vid_stride)
        account.check_columns()
        if out is not None:
            check_result(out, reports.FILES, source.inputs)
        notes = source.check_unseen(scored, asked_by_split=bool(split))

        point = source.given_point(threshold, k, n, protocol)
        filters = None if point and not choose_on else filters_for(k, n)
        if choose_on := choose_on or (None if point else source.choosing_split(scored, protocol)):
            point = source.choose_on(choose_on, budget, protocol, filters)
            if not point:
                notes.append(
                    f"No threshold and filter could be chosen on the split `{choose_on}`. That "
                    "split needs both polyps and polyp-free footage."
                )
        found = source.predictions(scored)
        with nullcontext() if out is None else loading_plots():
            evaluation = evaluate_predictions(
                scored,
                found,
                point,
                protocol,
                budget,
                choose_among=() if choose_on else filters,
                intervals=method,
                by=by,
                significant=significant,
                notes=notes,
                detector=source.title,
                masks=source.masks.scored,
            )
        strike_used(account, whole, source.inputs)
    evaluation = replace(
        evaluation,
        trained_on_scored_data=source.was_trained_on(scored),
        left_out=account.left_out,
        inputs=source.inputs,
        _whole=whole,
    )
    if out is None:
        return evaluation
    return replace(evaluation, report=evaluation.save(out, pictures, uncovered))
