"""The evaluation report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.metrics.diagnosis import Diagnosis
from deep2.metrics.failures.causes import NEAR_POLYP_S
from deep2.metrics.intervals import METHODS
from deep2.metrics.summary import BREAKDOWNS, Results
from deep2.ranges import run_bounds
from deep2.reports import figures, tables
from deep2.reports.failure_lists import failures_of
from deep2.reports.files import file_names, write_tables
from endocore.io.files import write_json, write_text
from endocore.report import latex_table, markdown_table, write_report
from endocore.stats import estimate_of
from endocore.video.clock import mm_ss

PAGE_FILE = "report.html"
# polyps.csv and videos.csv are a dataset's names, so results go by others.
TABLES = {"per_polyp": "polyps", "per_alarm": "alarms", "per_video": "videos"}
TABLES |= {name: name for name in ("curve", "frontier", "precision_recall")}
TABLES |= {name: name for name in ("missed_boxes", "false_boxes")}
FILES = file_names(
    [*TABLES, *(f"by_{name}" for name in (*BREAKDOWNS, "conditions"))],
    figures.NAMES,
    *(PAGE_FILE, "metrics.json", "metrics.tex", "metrics.md"),
)
SECTIONS = Path(__file__).parent / "templates" / "evaluation"
# These two bound the page's size, however long the videos and however many the alerts.
TIMELINE_COLUMNS = 400
MOST_TIMELINES = 1500
LANES = {"ignored": 0, "in view": 0, "true alert": 1, "false alert": 1}


def _lane_paths(spans: pd.DataFrame, seconds: pd.Series, lane: int) -> list[str]:
    """For each video of `seconds`, its spans as SVG strokes of whole columns.

    Spans come in time order, and those that touch become one.
    """
    video = seconds.index.get_indexer(spans["video_id"])
    video, spans = video[video >= 0], spans[video >= 0]
    scale, starts = TIMELINE_COLUMNS / seconds.to_numpy()[video], spans["start_s"].to_numpy()
    ends = starts + spans["duration_s"].to_numpy()
    left = np.floor(starts * scale).astype(int).clip(0, TIMELINE_COLUMNS - 1)
    right = np.maximum(np.ceil(ends * scale).astype(int), left + 1)
    first, last = run_bounds((left[1:] <= right[:-1]) & (np.diff(video) == 0), len(left))
    paths = [""] * len(seconds)
    for row, start, stop in np.column_stack([video[first], left[first], right[last]]).tolist():
        paths[row] += f"M{start} {lane * 2 + 1}H{stop}"
    return paths


def _timelines(evaluation: Results) -> list[dict[str, Any]]:
    """The videos with the most missed polyps first, then those with the most false alarms."""
    videos, polyps, spans = (
        evaluation.videos.set_index("video_id"),
        evaluation.polyps,
        evaluation.spans,
    )
    ignored = spans[spans["kind"] == "ignored"].groupby("video_id")["duration_s"].sum()
    table = pd.DataFrame(
        {
            "seconds": videos["minutes"] * 60 + ignored.reindex(videos.index, fill_value=0),
            "polyps": polyps.groupby("video_id").size().reindex(videos.index, fill_value=0),
        }
    )
    if evaluation.point:
        missed = polyps["video_id"][~polyps["detected"]].value_counts()
        table = table.assign(
            missed=missed.reindex(videos.index, fill_value=0), alarms=videos["false_alarms"]
        ).sort_values(["missed", "alarms"], ascending=False)
    table = table.head(MOST_TIMELINES)
    paths = {
        kind.replace(" ", "-"): _lane_paths(spans[spans["kind"] == kind], table["seconds"], lane)
        for kind, lane in LANES.items()
    }
    timelines = table.rename_axis("video_id").reset_index().to_dict("records")
    for row, video in enumerate(timelines):
        video["paths"] = {kind: drawn[row] for kind, drawn in paths.items() if drawn[row]}
    return timelines


def _tiles(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    tiles = []
    for label, name, digits, percent in (
        ("Sensitivity", "sensitivity", 1, True),
        ("Localised sensitivity", "localised_sensitivity", 1, True),
        ("False alarms per video", "false_alarms_per_video", 2, False),
        ("False frames", "false_frame_rate", 2, True),
        ("AP50", "ap50", 3, False),
    ):
        value, _, interval = estimate_of(summary, name).text(digits, percent).partition(" ")
        tiles.append((label, value, interval and f"95%: {interval.strip('()')}"))
    return tiles


def settings_of(evaluation: Results) -> list[tuple[str, object]]:
    return [
        ("Protocol", evaluation.protocol),
        ("Budgets", evaluation.budget),
        ("95% intervals", METHODS[evaluation.summary["intervals"]]),
    ]


def paper_caption(results: Results, synthetic: bool, *more: str) -> str:
    summary = results.summary
    method = "by patient" if summary["intervals"] == "patient" else METHODS["normal"]
    sentences = [
        *["Synthetic data"] * synthetic,
        tables.describe_data(summary),
        *more,
        f"Protocol: {results.protocol}",
        f"95% intervals {method}.",
    ]
    return ". ".join(sentences)


def paper_table(results: Results, form: Callable[..., str]) -> str:
    summary = results.summary
    point = f"Operating point: {tables.describe_point(summary)}"
    return form(paper_caption(results, summary["synthetic"], point), *tables.headline(summary))


def write_evaluation(
    results: Diagnosis, conditions: pd.DataFrame, folder: Path, pictures: int | None
) -> None:
    summary = results.summary
    files = {name: getattr(results, attribute) for name, attribute in TABLES.items()}
    files |= {f"by_{name}": results.table(name) for name in BREAKDOWNS}
    write_tables(folder, files | {"by_conditions": conditions}, summary["synthetic"])
    write_json(folder / "metrics.json", summary)
    write_text(folder / "metrics.tex", paper_table(results, latex_table))
    write_text(folder / "metrics.md", paper_table(results, markdown_table))
    point = tables.describe_point(summary)
    settings = [("Detector", results.detector), ("Operating point", point), *settings_of(results)]
    settings += [
        (name.capitalize().replace("_", " "), value)
        for name, value in summary["provenance"].items()
        if value != results.detector
    ]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "evaluation.html",
        title=f"Polyp detection: evaluation of {results.detector}",
        subtitle=tables.describe_data(summary),
        synthetic=summary["synthetic"],
        summary=summary,
        tiles=_tiles(summary),
        settings=settings,
        tables=tables,
        sections=sorted(path.name for path in SECTIONS.glob("*.html")),
        front=files["frontier"],
        figures=figures.publish({"": results}, folder, {name: name for name in figures.NAMES}),
        timelines=_timelines(results),
        columns=TIMELINE_COLUMNS,
        mm_ss=mm_ss,
        failures=failures_of(results, pictures),
        conditions=conditions,
        near_s=NEAR_POLYP_S,
    )
