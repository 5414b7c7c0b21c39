"""Results as rows of text for the terminal, pages and papers, and as the CSV files of a folder."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from deep2.metrics.comparison import CountedDifference, Difference
from deep2.metrics.measures.box_metrics import of_class
from deep2.metrics.measures.event_metrics import PolypsFound
from deep2.metrics.measures.masks import FIGURES as MASK_FIGURES
from deep2.metrics.measures.masks import MaskMetrics
from deep2.metrics.measures.subgroups import VideoSubgroup
from deep2.metrics.measures.true_colon import TrueColon
from deep2.metrics.summary import Metrics, Results
from deep2.operating_point import OperatingPoint
from endocore.io.tables import write_table
from endocore.stats import Estimate, estimate_of

NO_FIGURE = Estimate().text()
THRESHOLD_DIGITS = 3
BOX_LABELS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "f2": "F2",
    "ap50": "AP50",
    "ap75": "AP75",
    "ap50_95": "AP50–95",
    "ap_small": "AP, small",
    "ap_medium": "AP, medium",
    "ap_large": "AP, large",
}
LABELS = BOX_LABELS | {
    "tpr": "Boxed frames found (TPR)",
    "fpr": "Polyp-free frames with a box (FPR)",
    "detected_any": "Lesions found in any frame",
    "detected_25pct": "Lesions found in 25% of their frames",
    "detected_50pct": "Lesions found in 50% of their frames",
    "detected_within_1s": "Lesions found within 1 s",
    "detected_within_3s": "Lesions found within 3 s",
    "detected_within_5s": "Lesions found within 5 s",
    "mean_det_fraction": "Mean persistence",
    "mean_latency_frames": "Mean latency, frames",
    "mean_latency_seconds": "Mean latency, s",
    "dice": "Dice",
    "iou": "IoU",
    "mean_dice": "Mean Dice (PraNet)",
    "mean_iou": "Mean IoU (PraNet)",
    "s_measure": "S-measure",
    "weighted_f": "Weighted F-measure",
    "mean_e": "Mean E-measure",
    "mae": "Mean absolute error",
}
SHORT_MASK_LABELS = ("Dice", "IoU", "mDice", "mIoU", "S", "wF", "mE", "MAE")
TWO_DICE = (
    "Dice and IoU count the pixels with a probability of at least 0.5. PraNet's versions first "
    "rescale each mask to run from 0 to 1, and then average over 256 thresholds."
)
FIGURE_HEADER = ["Metric", "Value (95% interval)", "Count"]
FAILURE_KINDS = {
    "miss_causes": "Missed polyps",
    "alarm_causes": "False alarms",
    "missed_box_causes": "Missed boxes in stills",
    "false_box_causes": "False boxes in stills",
}


class Table(NamedTuple):
    header: list[str]
    rows: Sequence[Sequence[object]]

    def defined(self, values: slice = slice(1, None)) -> "Table":
        """The table without the rows in which none of the cells at `values` is defined."""
        return Table(self.header, [row for row in self.rows if set(row[values]) - {NO_FIGURE, ""}])


def out_of(count: int | None, total: int | None) -> str:
    return "" if count is None or not total else f"{count:,} of {total:,}"


def counted(count: int, thing: str) -> str:
    """A count with its noun, such as "1 video" or "1,200 stills"."""
    return f"{count:,} {thing}{'s' * (count != 1)}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def tiles(texts: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """The label, value and interval of each figure, from its label and an estimate's text."""
    parts = {label: text.partition(" ") for label, text in texts.items()}
    return [(label, v, i and f"95%: {i.strip('()')}") for label, (v, _, i) in parts.items()]


def describe_amounts(results: Results) -> str:
    """A study's size, such as "10 videos (1.8 minutes), 8 patients, 8 polyps"."""
    scored, polyps = results.scored, results.metrics.found.polyps
    parts = [f"{counted(scored.videos, 'video')} ({scored.minutes:,.1f} minutes)"] * bool(
        scored.videos
    )
    parts += [counted(scored.stills, "still")] * bool(scored.stills)
    if not scored.videos_without_patient:
        parts.append(counted(scored.patients, "patient"))
    return ", ".join(parts + [counted(polyps, "polyp")] * bool(scored.videos))


def task_of(results: Iterable[Results]) -> str:
    return "Polyp segmentation" if all(one.metrics.masks for one in results) else "Polyp detection"


def describe_data(results: Results) -> str:
    return f"The {results.scored.data}: {describe_amounts(results)}"


def rounded(point: OperatingPoint) -> OperatingPoint:
    """The point with a threshold of few digits, rounded down so that it loses no box."""
    threshold = Context(THRESHOLD_DIGITS, ROUND_FLOOR).plus(Decimal(str(point.threshold)))
    return point.model_copy(update={"threshold": float(threshold)})


def point_and_origin(point: OperatingPoint | None) -> str:
    return "none" if point is None else f"{point}; {point.origin_text}"


def results_table(results: Results) -> Table:
    metrics = results.metrics
    found, alarms, frames = metrics.found, metrics.alarms, metrics.frames
    of_boxes = vars(metrics.boxes) | vars(metrics.average_precisions)
    rows = [
        ["Sensitivity", found.sensitivity.percent(), out_of(found.detected, found.polyps)],
        [
            "Localised sensitivity",
            found.localised_sensitivity.percent(),
            out_of(found.localised, found.polyps),
        ],
        [
            "False alarms per video",
            alarms.false_alarms_per_video.text(),
            "" if alarms.false_alarms is None else f"{alarms.false_alarms:,} in all",
        ],
        ["False alarms per minute", alarms.false_alarms_per_minute.text(), ""],
        [
            "False frames",
            alarms.false_frame_rate.percent(2),
            out_of(alarms.false_frames, results.scored.polyp_free_frames),
        ],
        ["Findings per polyp", metrics.fragments.findings_per_polyp.text(), ""],
        ["Alerts per polyp", metrics.fragments.alerts_per_polyp.text(), ""],
        [
            "Frame sensitivity, unfiltered",
            frames.frame_sensitivity.percent(),
            out_of(frames.raised_in_view_frames, results.scored.in_view_frames),
        ],
        [
            "Frame specificity, unfiltered",
            frames.frame_specificity.percent(2),
            out_of(frames.silent_free_frames, frames.free_frames_and_stills),
        ],
        ["Frame AUC", frames.frame_auc.text(3), ""],
    ]
    counts = {
        "precision": out_of(metrics.boxes.matched_boxes, metrics.boxes.raised_boxes),
        "recall": out_of(metrics.boxes.matched_boxes, metrics.boxes.true_boxes),
    }
    rows += [
        [label, of_boxes[key].text(3), counts.get(key, "")] for key, label in BOX_LABELS.items()
    ]
    for one in metrics.classes:
        boxes = f"{one.boxes:,} {'box' if one.boxes == 1 else 'boxes'}"
        for key, estimate in (("ap50", one.ap50), ("ap50_95", one.ap50_95)):
            label = of_class(BOX_LABELS[key], one.label, one.named_by_detector)
            rows.append([label, estimate.text(3), boxes])
    return Table(FIGURE_HEADER, rows)


def procedures(metrics: Metrics) -> Table:
    one = metrics.procedures
    rows = [
        [
            "Procedure sensitivity",
            one.procedure_sensitivity.percent(),
            out_of(one.procedures_detected, one.procedures_with_polyps),
        ],
        [
            "Procedure specificity",
            one.procedure_specificity.percent(),
            out_of(one.silent_procedures, one.polyp_free_procedures),
        ],
    ]
    return Table(FIGURE_HEADER, rows)


def _true_colon(study: TrueColon, metrics: Metrics) -> Table:
    tp, fp = study.tp or 0, study.fp or 0
    rows: list[Sequence[object]] = [
        [LABELS["tpr"], study.tpr.percent(), out_of(study.tp, tp + (study.fn or 0))],
        [LABELS["fpr"], study.fpr.percent(2), out_of(study.fp, fp + (study.tn or 0))],
    ]
    for name, share in study.shares.items():
        rows.append([LABELS[name], share.percent(), out_of(getattr(study, name), study.n_lesions)])
    rows += [
        [LABELS["mean_det_fraction"], study.mean_det_fraction.percent(), ""],
        [LABELS["mean_latency_frames"], study.mean_latency_frames.text(1), ""],
        [LABELS["mean_latency_seconds"], study.mean_latency_seconds.text(), ""],
    ]
    return Table(FIGURE_HEADER, [*rows, *procedures(metrics).rows])


def _masks(masks: MaskMetrics) -> Table:
    means, free = masks.with_polyps, masks.polyp_free
    rows = [[LABELS[name], getattr(means, name).text(3), ""] for name in MASK_FIGURES]
    rows[0][2] = counted(means.pictures, "picture")
    if free.pictures:
        marked = free.marked_share.percent(), out_of(free.marked, free.pictures)
        rows.append(["Polyp-free pictures with a mask", *marked])
        rows.append(["Share of their area that is marked", free.marked_area.percent(2), ""])
    return Table(FIGURE_HEADER, rows)


def _mask_groups(evaluations: Mapping[str, Results]) -> Table:
    """A row for each group and detector. Only Dice has its interval, so that it fits a page."""
    several = len(evaluations) > 1
    each = [
        (group, name)
        for name, one in evaluations.items()
        for group in (one.metrics.masks.groups if one.metrics.masks else ())
    ]
    order = list(dict.fromkeys((group.column, group.value) for group, _ in each))
    rows = [
        [
            group.value if group.column == "set" else f"{group.column} {group.value}",
            *[name] * several,
            f"{group.means.pictures:,}",
            group.means.dice.text(3),
            *(Estimate(getattr(group.means, key).value).text(3) for key in MASK_FIGURES[1:]),
        ]
        for group, name in sorted(each, key=lambda e: order.index((e[0].column, e[0].value)))
    ]
    return Table(["Set", *["Detector"] * several, "Pictures", *SHORT_MASK_LABELS], rows)


class Study(NamedTuple):
    """A table that only some evaluations have, and a line on how to read it."""

    title: str
    table: Table
    remark: str


def studies(evaluations: Mapping[str, Results]) -> list[Study]:
    """The tables of masks and of TRUE-Colon's protocol, for one detector or side by side."""

    def joined(each: Mapping[str, Table]) -> Table:
        return side_by_side(each) if len(evaluations) > 1 else next(iter(each.values()))

    found, metrics = [], {name: one.metrics for name, one in evaluations.items()}
    if masks := {name: _masks(one.masks) for name, one in metrics.items() if one.masks}:
        found.append(Study("Masks", joined(masks), TWO_DICE))
        if (groups := _mask_groups(evaluations)).rows:
            found.append(Study("Masks by set", groups, "The last six are PraNet's figures."))
    if each := {
        n: _true_colon(one.true_colon, one) for n, one in metrics.items() if one.true_colon
    }:
        remark = (
            "Any box that overlaps a lesion counts. To be found within 1, 3 or 5 s, a lesion needs "
            "a box in at least 15 frames of that time."
        )
        found.append(Study("TRUE-Colon's protocol", joined(each), remark))
    return found


_FOUND = ["Detected", "Sensitivity", "Localised sensitivity"]


def _found(found: PolypsFound) -> list[object]:
    count = f"{NO_FIGURE if found.detected is None else f'{found.detected:,}'} of {found.polyps:,}"
    return [count, found.sensitivity.percent(), found.localised_sensitivity.percent()]


def time_in_view(metrics: Metrics) -> Table:
    rows = [[group.time_in_view, *_found(group.found)] for group in metrics.time_in_view]
    return Table(["Time in view", *_FOUND], rows)


def latency(metrics: Metrics) -> Table:
    rows = [
        [
            one.hit.capitalize(),
            one.polyps,
            one.median_s.text(),
            f"{one.q1_s:.2f}–{one.q3_s:.2f}" if one.polyps else NO_FIGURE,
            one.within_1_s.percent(),
            one.within_3_s.percent(),
        ]
        for one in metrics.latency
    ]
    return Table(
        ["Time until", "Polyps", "Median, s", "Quartiles, s", "Within 1 s", "Within 3 s"], rows
    )


def endoscopist(metrics: Metrics) -> Table:
    rows = [
        [
            one.time_in_view,
            one.detector.percent(),
            one.endoscopist.percent(),
            *(one.both, one.detector_only, one.endoscopist_only, one.neither),
            p_value(one.p_value),
            one.extra_per_video.text(),
        ]
        for one in metrics.endoscopist
    ]
    cells = ["Both", "Detector only", "Endoscopist only", "Neither"]
    return Table(
        ["Time in view", "Detector", "Endoscopist", *cells, "p", "Extra polyps per video"], rows
    )


def subgroups(metrics: Metrics) -> Table:
    rows = [
        [
            one.column,
            one.value,
            *_found(one.found),
            one.alarms.false_alarms_per_video.text() if isinstance(one, VideoSubgroup) else "",
        ]
        for one in metrics.subgroups
    ]
    return Table(["Column", "Value", *_FOUND, "False alarms per video"], rows)


def protocols(metrics: Metrics) -> Table:
    rows = [
        [
            *(one.protocol.name, one.protocol.hit_rule, one.protocol.alarm_rule),
            one.found.sensitivity.percent(),
            one.alarms.false_alarms_per_video.text(),
        ]
        for one in metrics.protocols
    ]
    rules = ["A polyp is detected by", "False alarms count"]
    return Table(["Protocol", *rules, "Sensitivity", "False alarms per video"], rows)


def causes(evaluations: Mapping[str, Results]) -> Table:
    """The failures by cause, with a column for each detector."""
    rows: list[list[object]] = []
    for key, kind in FAILURE_KINDS.items():
        counts = [getattr(one.metrics.causes, key) for one in evaluations.values()]
        for place, cause in enumerate(dict.fromkeys(chain(*counts))):
            cells = (f"{one.get(cause, 0):,}" if one else NO_FIGURE for one in counts)
            rows.append(["" if place else kind, cause, *cells])
    return Table(["Failure", "Cause", *evaluations], rows)


def conditions(table: pd.DataFrame) -> Table:
    rows: list[list[object]] = [
        [
            "" if repeated else row["condition"].capitalize(),
            row["band"],
            f"{row['frames']:,}",
            f"{row['patients']:,}",
            estimate_of(row, "frame_sensitivity").percent(),
            estimate_of(row, "localised_frame_sensitivity").percent(),
        ]
        for row, repeated in zip(
            table.to_dict("records"), table["condition"].duplicated(), strict=True
        )
    ]
    shares = ["Frame sensitivity", "With a box on the polyp"]
    return Table(["Condition", "Band", "Frames", "Patients", *shares], rows)


def frontier(front: pd.DataFrame) -> Table:
    rows: list[list[object]] = [
        [
            f"{row.sensitivity:.1%}",
            f"{row.localised_sensitivity:.1%}",
            f"{row.false_alarms_per_video:.2f}",
            f"{row.false_alarms_per_minute:.3f}",
            f"{row.false_frame_rate:.2%}",
            row.threshold,
            f"{row.k} of {row.n}",
        ]
        for row in front.itertuples()
    ]
    alarms = ["False alarms per video", "Per minute", "False frames"]
    return Table(["Sensitivity", "Localised", *alarms, "Threshold", "Filter"], rows)


def side_by_side(tables: Mapping[str, Table]) -> Table:
    """Tables of metric, value and count as one, with a column of values and counts for each."""
    columns = [
        {label: f"{value}, {count}" if count else value for label, value, count in table.rows}
        for table in tables.values()
    ]
    labels = dict.fromkeys(chain(*columns))
    rows = [[label, *(column.get(label, NO_FIGURE) for column in columns)] for label in labels]
    return Table(["Metric", *tables], rows)


def detectors(evaluations: Mapping[str, Results], for_paper: bool = False) -> Table:
    """Each detector's operating point and results, in a column of its own."""
    header, rows = side_by_side({name: results_table(one) for name, one in evaluations.items()})
    points = [rounded(p) if p and for_paper else p for p in (e.point for e in evaluations.values())]
    settings: list[Sequence[object]] = [
        ["Threshold", *(point.threshold if point else NO_FIGURE for point in points)],
        ["Filter", *(point.filter_text if point else NO_FIGURE for point in points)],
    ]
    table = Table(header, [*settings, *rows])
    has_masks = any(one.metrics.masks for one in evaluations.values())
    return table.defined() if for_paper or has_masks else table


def _measure_label(measure: str) -> str:
    """The label of a key of the JSON, which the name of a class may follow."""
    key, *rest = measure.partition(" ")
    return "".join([LABELS.get(key, key.replace("_", " ").capitalize()), *rest])


def differences(pairs: Sequence[Difference]) -> Table:
    rows = []
    for one in pairs:
        if isinstance(one, CountedDifference):
            only = f"{one.only_first} / {one.only_second}"
            cells = [one.difference.percent(), only, p_value(one.p_value)]
        else:
            key = one.measure.partition(" ")[0]
            digits = 2 if "_per_" in key or "latency" in key else 3
            cells = [one.difference.text(digits), "", ""]
        rows.append([f"{one.first} − {one.second}", _measure_label(one.measure), *cells])
    header = [
        "Pair",
        "Measure",
        "Difference (95% interval)",
        "Only the first / only the second",
        "p",
    ]
    width = 5 if any(isinstance(one, CountedDifference) for one in pairs) else 3
    return Table(header[:width], [row[:width] for row in rows])


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame], synthetic: bool) -> None:
    """Write each table as a CSV file, but those without columns, which do not apply."""
    for name, table in tables.items():
        if len(table.columns):
            marked = table.assign(synthetic=True) if synthetic else table
            write_table(folder / f"{name}.csv", marked)


def file_names(tables: Iterable[str], figures: Iterable[str], *others: str) -> list[str]:
    drawn = [f"{stem}.{kind}" for stem in figures for kind in ("svg", "pdf")]
    return [*(f"{name}.csv" for name in tables), *drawn, *others]
