"""Results as rows of text, for the terminal and for pages."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deep2.metrics.protocols import Protocol
from endocore.stats import estimate_of

Row = Mapping[str, Any]
FRONTIER_ROWS = 40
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
FAILURE_KINDS = {
    "miss_causes": "Missed polyps",
    "alarm_causes": "False alarms",
    "missed_box_causes": "Missed boxes in stills",
    "false_box_causes": "False boxes in stills",
}


class Table(NamedTuple):
    header: list[str]
    rows: Sequence[Sequence[object]]


def percent(row: Row, name: str, digits: int = 1) -> str:
    return estimate_of(row, name).percent(digits)


def number(row: Row, name: str, digits: int = 2) -> str:
    return estimate_of(row, name).text(digits)


def out_of(count: int | None, total: int) -> str:
    return "" if count is None else f"{count:,} of {total:,}"


def p_value(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}" if value > 1e-300 else "< 1e-300"


def describe_data(summary: Row) -> str:
    amounts = [
        f"{name} {summary[name]:,}"
        for name in ("videos", "stills", "patients", "polyps")
        if summary[name] or name == "polyps"
    ]
    return f"The {summary['data']}: {', '.join(amounts)}, minutes {summary['minutes']:,.1f}"


def describe_review(summary: Row) -> str:
    return (
        f"{'All' if summary['with_polyps'] else 'Polyp-free'} {summary['data']}: "
        f"procedures {summary['procedures']:,}, "
        f"false alarms {summary['false_alarms']:,}"
    )


def _filter(summary: Row) -> str:
    fps = summary["filter_fps"]
    rate = f" at {fps:.4g} a second" if fps and summary["n"] > 1 else ""
    return f"{summary['k']} of {summary['n']} frames{rate}"


def describe_point(summary: Row) -> str:
    if summary["threshold"] is None:
        return "none"
    origin = "given" if summary["chosen_on"] == "given" else f"chosen on {summary['chosen_on']}"
    return f"threshold {summary['threshold']}, {_filter(summary)} ({origin})"


def headline(summary: Row) -> Table:
    polyps, alarms = summary["polyps"], summary["false_alarms"]
    false_frames = out_of(summary["false_frames"], summary["polyp_free_frames"])
    rows = [
        ["Sensitivity", percent(summary, "sensitivity"), out_of(summary["detected"], polyps)],
        [
            "Localised sensitivity",
            percent(summary, "localised_sensitivity"),
            out_of(summary["localised"], polyps),
        ],
        [
            "False alarms per video",
            number(summary, "false_alarms_per_video"),
            "" if alarms is None else f"{alarms:,}",
        ],
        ["False alarms per minute", number(summary, "false_alarms_per_minute"), ""],
        ["False frames", percent(summary, "false_frame_rate", 2), false_frames],
        ["Findings per polyp", number(summary, "findings_per_polyp"), ""],
        ["Alerts per polyp", number(summary, "alerts_per_polyp"), ""],
        ["Frame sensitivity, unfiltered", percent(summary, "frame_sensitivity"), ""],
        ["Frame specificity, unfiltered", percent(summary, "frame_specificity", 2), ""],
        ["Frame AUC", number(summary, "frame_auc", 3), ""],
        *([label, number(summary, name, 3), ""] for name, label in BOX_LABELS.items()),
        *(
            [
                f"{BOX_LABELS[name]} of {row['class']}",
                number(row, name, 3),
                f"{row['boxes']:,} boxes",
            ]
            for row in summary["classes"]
            for name in ("ap50", "ap50_95")
        ),
    ]
    return Table(["Metric", "Value (95% interval)", "Count"], rows)


_FOUND = ["Detected", "Sensitivity", "Localised sensitivity"]


def _found(row: Row) -> list[object]:
    count = out_of(row["detected"], row["polyps"]) or f"n/a of {row['polyps']:,}"
    return [count, percent(row, "sensitivity"), percent(row, "localised_sensitivity")]


def time_in_view(summary: Row) -> Table:
    rows = [[row["time_in_view"], *_found(row)] for row in summary["time_in_view"]]
    return Table(["Time in view", *_FOUND], rows)


def latency(summary: Row) -> Table:
    rows = [
        [
            row["hit"].capitalize(),
            row["polyps"],
            number(row, "median_s"),
            f"{row['q1_s']:.2f}–{row['q3_s']:.2f}" if row["polyps"] else "n/a",
            percent(row, "within_1_s"),
            percent(row, "within_3_s"),
        ]
        for row in summary["latency"]
    ]
    return Table(["Hit", "Polyps", "Median, s", "Quartiles, s", "Within 1 s", "Within 3 s"], rows)


def endoscopist(summary: Row) -> Table:
    cells = ["both", "detector_only", "endoscopist_only", "neither"]
    rows = [
        [
            row["time_in_view"],
            percent(row, "detector"),
            percent(row, "endoscopist"),
            *(row[cell] for cell in cells),
            p_value(row["p_value"]),
            number(row, "extra_per_video"),
        ]
        for row in summary["endoscopist"]
    ]
    names = [cell.replace("_", " ").capitalize() for cell in cells]
    return Table(["Time in view", "Detector", "Endoscopist", *names, "p", "Extra per video"], rows)


def subgroups(summary: Row) -> Table:
    rows = [
        [
            row["column"],
            row["value"],
            *_found(row),
            number(row, "false_alarms_per_video") if "videos" in row else "",
        ]
        for row in summary["subgroups"]
    ]
    return Table(["Column", "Value", *_FOUND, "False alarms per video"], rows)


def protocols(summary: Row) -> Table:
    rows: list[list[object]] = []
    for row in summary["protocols"]:
        protocol = Protocol(**{name: row[name] for name in Protocol.model_fields})
        rules = [protocol.name, protocol.hit_rule, protocol.alarm_rule]
        rows.append([*rules, percent(row, "sensitivity"), number(row, "false_alarms_per_video")])
    return Table(["Protocol", "Hit", "Alarm", "Sensitivity", "False alarms per video"], rows)


def causes(summaries: Mapping[str, Row]) -> Table:
    """The failures by cause, with a column for each summary."""
    rows: list[list[object]] = []
    for key, kind in FAILURE_KINDS.items():
        counts = [summary[key] for summary in summaries.values()]
        for place, cause in enumerate(dict.fromkeys(chain(*counts))):
            cells = (f"{one.get(cause, 0):,}" if one else "n/a" for one in counts)
            rows.append(["" if place else kind, cause, *cells])
    return Table(["Failure", "Cause", *summaries], rows)


def conditions(table: pd.DataFrame) -> Table:
    rows: list[list[object]] = [
        [
            "" if repeated else row["condition"].capitalize(),
            row["band"],
            f"{row['frames']:,}",
            f"{row['patients']:,}",
            percent(row, "frame_sensitivity"),
            percent(row, "localised_frame_sensitivity"),
        ]
        for row, repeated in zip(
            table.to_dict("records"), table["condition"].duplicated(), strict=True
        )
    ]
    shares = ["Frame sensitivity", "With a box on the polyp"]
    return Table(["Condition", "Band", "Frames", "Patients", *shares], rows)


def frontier(front: pd.DataFrame) -> Table:
    picked = np.linspace(0, len(front) - 1, min(len(front), FRONTIER_ROWS)).astype(int)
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
        for row in front.iloc[picked].itertuples()
    ]
    alarms = ["False alarms per video", "Per minute", "False frames"]
    return Table(["Sensitivity", "Localised", *alarms, "Threshold", "Filter"], rows)


def detectors(summaries: Mapping[str, Row]) -> Table:
    """The headline table with a column per detector."""
    columns = [headline(summary).rows for summary in summaries.values()]
    rows = [[cells[0][0], *(cell[1] for cell in cells)] for cells in zip(*columns, strict=True)]
    points = [
        "none" if one["threshold"] is None else f"{one['threshold']}, {_filter(one)}"
        for one in summaries.values()
    ]
    return Table(["Metric", *summaries], [["Operating point", *points], *rows])


def differences(pairs: list[dict[str, Any]]) -> Table:
    rows = []
    for row in pairs:
        of_polyps, (measure, *of_class) = "p_value" in row, row["measure"].partition(" of ")
        label = BOX_LABELS.get(measure, measure.replace("_", " ").capitalize())
        digits = 3 if measure in BOX_LABELS else 2
        rows.append(
            [
                f"{row['first']} − {row['second']}",
                "".join([label, *of_class]),
                percent(row, "difference") if of_polyps else number(row, "difference", digits),
                f"{row['only_first']} / {row['only_second']}" if of_polyps else "",
                p_value(row.get("p_value")),
            ]
        )
    return Table(["Pair", "Measure", "Difference (95% interval)", "Only first / second", "p"], rows)


def findings(rates: list[dict[str, Any]]) -> Table:
    rows = [[row["class"], row["findings"], number(row, "per_procedure")] for row in rates]
    return Table(["Class", "Findings", "Per procedure (95% interval)"], rows)
