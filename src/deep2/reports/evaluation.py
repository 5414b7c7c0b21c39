"""The evaluation report."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.metrics.causes import NEAR_POLYP_S
from deep2.metrics.counting.timeline import UNKNOWN
from deep2.metrics.intervals import METHODS
from deep2.metrics.summary import BREAKDOWNS, Results
from deep2.ranges import run_bounds
from deep2.reports import figures, tables
from deep2.reports.failures import failures_of
from deep2.reports.tables import file_names, write_tables
from endocore.account import LeftOut
from endocore.io.files import write_json, write_text
from endocore.report import latex_table, markdown_table, write_report
from endocore.video.clock import mm_ss

PAGE_FILE = "report.html"
# polyps.csv and videos.csv are a dataset's names, so results go by others.
TABLES = {"per_polyp": "polyps", "per_alarm": "alarms", "per_video": "videos"}
TABLES |= {name: name for name in ("curve", "frontier", "precision_recall")}
TABLES |= {name: name for name in ("missed_boxes", "false_boxes", "froc")}
TABLES |= {"per_mask": "masks", "by_mask_groups": "mask_groups"}
FILES = file_names(
    [*TABLES, *(f"by_{name}" for name in (*BREAKDOWNS, "conditions"))],
    figures.NAMES,
    *(PAGE_FILE, "metrics.json", "metrics.tex", "metrics.md"),
)
# These two bound the page's size, however long the videos and however many the alerts.
STRIP_COLUMNS = 400
MOST_STRIPS = 1500
LANES = {"ignored": 0, "in view": 0, "true alert": 1, "false alert": 1}


def _lane_paths(spans: pd.DataFrame, seconds: pd.Series, lane: int) -> list[str]:
    """For each video of `seconds`, its spans as SVG strokes of whole columns.

    Spans come in time order, and those that touch become one.
    """
    video = seconds.index.get_indexer(spans["video_id"])
    video, spans = video[video >= 0], spans[video >= 0]
    scale, starts = STRIP_COLUMNS / seconds.to_numpy()[video], spans["start_s"].to_numpy()
    ends = starts + spans["duration_s"].to_numpy()
    left = np.floor(starts * scale).astype(int).clip(0, STRIP_COLUMNS - 1)
    right = np.maximum(np.ceil(ends * scale).astype(int), left + 1)
    first, last = run_bounds((left[1:] <= right[:-1]) & (np.diff(video) == 0), len(left))
    paths = [""] * len(seconds)
    for row, start, stop in np.column_stack([video[first], left[first], right[last]]).tolist():
        paths[row] += f"M{start} {lane * 2 + 1}H{stop}"
    return paths


def _strips(evaluation: Results) -> list[dict[str, Any]]:
    """Each video's spans to draw: most missed polyps first, then most false alarms."""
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
    table = table.head(MOST_STRIPS)
    paths = {
        kind.replace(" ", "-"): _lane_paths(spans[spans["kind"] == kind], table["seconds"], lane)
        for kind, lane in LANES.items()
    }
    strips = table.rename_axis("video_id").reset_index().to_dict("records")
    for row, video in enumerate(strips):
        video["paths"] = {kind: drawn[row] for kind, drawn in paths.items() if drawn[row]}
    return strips


def _tiles(results: Results) -> list[tuple[str, str, str]]:
    found, alarms = results.metrics.found, results.metrics.alarms
    texts = {
        "Sensitivity": found.sensitivity.percent(),
        "Localised sensitivity": found.localised_sensitivity.percent(),
        "False alarms per video": alarms.false_alarms_per_video.text(),
        "False frames": alarms.false_frame_rate.percent(2),
        "AP50": results.metrics.average_precisions.ap50.text(3),
    }
    if study := results.metrics.true_colon:
        lesions = {
            name: study.shares[name].percent() for name in ("detected_any", "detected_50pct")
        }
        own = {"tpr": study.tpr.percent(), "fpr": study.fpr.percent(2), **lesions}
        texts = {tables.LABELS[name]: text for name, text in own.items()} | {"AP50": texts["AP50"]}
    if masks := results.metrics.masks:
        own = {
            name: getattr(masks.with_polyps, name).text(3) for name in ("dice", "iou", "mean_dice")
        }
        defined = {label: text for label, text in texts.items() if text != tables.NO_FIGURE}
        texts = {tables.LABELS[name]: text for name, text in own.items()} | defined
    return tables.tiles(texts)


def settings_of(results: Results) -> list[tuple[str, object]]:
    return [
        ("Protocol", results.protocol),
        ("Limits", results.budget),
        ("95% intervals", METHODS[results.intervals]),
    ]


def flow_of(
    whole: Dataset, results: Results, left_out: Sequence[LeftOut]
) -> tuple[str, str, list[LeftOut]]:
    """What was given, what was analysed, and all between: other splits and ignored frames too."""
    timeline, stills = results.replay.timeline, int(whole.videos["still"].sum())
    amounts = {"video": len(whole.videos) - stills, "still": stills}
    given = " and ".join(tables.counted(count, kind) for kind, count in amounts.items() if count)
    others = whole.videos["split"][~whole.videos["video_id"].isin(timeline.videos["video_id"])]
    entries = [
        LeftOut("video", (), int(count), f"in the split {split}" if split else "in no split")
        for split, count in others.value_counts(sort=False).items()
    ]
    unknown = timeline.stretches[timeline.stretches["state"] == UNKNOWN]
    frames = int((unknown["stop"] - unknown["start"]).sum())
    if frames and not any(entry.what == "frame" for entry in left_out):
        entries.append(LeftOut("frame", (), frames, "not annotated"))
    return given, tables.describe_amounts(results), [*left_out, *entries]


def paper_caption(evaluations: Iterable[Results], point: str | None, *more: str) -> str:
    """A caption that says all that a reader of the table alone must know.

    `point` describes the operating points, unless the table does not depend on them.
    """
    each = list(evaluations)
    first = each[0]
    method = "by patient" if first.intervals == "patient" else METHODS["normal"]
    sentences = [
        *["Synthetic data"] * any(one.synthetic for one in each),
        tables.describe_data(first),
        *more,
        *([point, f"Protocol: {first.protocol}"] if point else []),
        f"95% intervals {method}",
    ]
    if unnamed := first.scored.videos_without_patient:
        sentences[-1] += (
            f". The patient is unknown for {unnamed:,} videos or stills, so each counts as one "
            "patient"
        )
    if point and any(one.chosen_on_scored_data for one in each):
        sentences.append(
            "The threshold and filter were chosen on the scored videos, so those results are "
            "optimistic"
        )
    if any(one.trained_on_scored_data for one in each):
        sentences.append("Results of a model that was trained on scored videos are optimistic")
    if point and any(one.provisional for one in each):
        sentences.append("The threshold and filter are provisional")
    return ". ".join(sentences) + "."


def study_tables(
    evaluations: Mapping[str, Results], form: Callable[..., str], point: str
) -> Iterator[str]:
    """The tables of masks and of TRUE-Colon for a paper. No operating point bears on masks."""
    for title, table, remark in tables.studies(evaluations):
        at_point = None if title.startswith("Masks") else point
        caption = paper_caption(evaluations.values(), at_point, f"{title}. {remark}".rstrip("."))
        yield form(caption, *table.defined())


def paper_table(results: Results, form: Callable[..., str]) -> str:
    point = results.point and tables.rounded(results.point)
    point_text = f"Operating point: {tables.point_and_origin(point)}"
    caption = paper_caption([results], point_text)
    main = form(caption, *tables.results_table(results).defined())
    return "\n".join([*study_tables({"": results}, form, point_text), main])


def write_evaluation(
    results: Results,
    whole: Dataset,
    conditions: pd.DataFrame,
    folder: Path,
    pictures: int | None,
    uncovered: bool,
) -> None:
    """Writes the tables, figures and page. `whole` is the dataset with all its splits."""
    files = {name: getattr(results, attribute) for name, attribute in TABLES.items()}
    files |= {f"by_{name}": results.table(name) for name in BREAKDOWNS}
    write_tables(folder, files | {"by_conditions": conditions}, results.synthetic)
    write_json(folder / "metrics.json", results.summary)
    write_text(folder / "metrics.tex", paper_table(results, latex_table))
    write_text(folder / "metrics.md", paper_table(results, markdown_table))
    point = tables.point_and_origin(results.point)
    settings = [("Detector", results.detector), ("Operating point", point), *settings_of(results)]
    settings += [
        (name.capitalize(), value)
        for name, value in results.provenance.items()
        if value != results.detector
    ]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "evaluation.html",
        title=f"{tables.task_of([results])}: evaluation of {results.detector}",
        subtitle=tables.describe_data(results),
        synthetic=results.synthetic,
        uncovered=uncovered,
        results=results,
        metrics=results.metrics,
        tiles=_tiles(results),
        settings=settings,
        flow=flow_of(whole, results, results.left_out),
        tables=tables,
        studies=tables.studies({"": results}),
        front=files["frontier"],
        figures=figures.publish({"": results}, folder, {name: name for name in figures.NAMES}),
        strips=_strips(results),
        columns=STRIP_COLUMNS,
        mm_ss=mm_ss,
        failures=failures_of(results, pictures, uncovered),
        conditions=conditions,
        near_s=NEAR_POLYP_S,
    )
