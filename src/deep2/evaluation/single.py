"""`deep2 eval` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deep2.data import Dataset
from deep2.detectors import Model
from deep2.evaluation.sources import (
    Source,
    filters_for,
    open_dataset,
    videos_to_score,
)
from deep2.metrics.intervals import Intervals
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.metrics.summary import Results, summarise
from deep2.operating_point import Budget
from deep2.predictions import Predictions
from deep2.reports.evaluation import write_evaluation
from endocore.errors import InputError
from endocore.io.outputs import check_result, writing_result


@dataclass(frozen=True, repr=False)
class Evaluation(Results):
    report: Path | None = None

    def save(self, folder: str | Path) -> Path:
        """Write the metrics, tables, figures and report, and return the report's path."""
        with writing_result(folder) as staging:
            write_evaluation(self, staging)
        return Path(folder) / "report.html"


def evaluate_predictions(*arguments: Any, **options: Any) -> Evaluation:
    return Evaluation(**vars(summarise(*arguments, **options)))


def evaluate(
    dataset: str | Path | Dataset,
    *,
    model: Model | None = None,
    predictions: str | Path | Predictions | None = None,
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
    out: str | Path | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a detector on a dataset's `split` (by default test, else val, else all).

    model: a model folder, or a function from an RGB frame to rows of x1, y1, x2, y2, score.
        With neither it nor `predictions`, the starter model is scored.
    threshold, k, n: the operating point. Without a threshold, a model's stored point applies.
        Failing that, one is chosen within `budget`: on the split `choose_on`, else on val when
        test is scored, else on the scored videos themselves.
    out: a folder for the metrics, tables, figures and report.
    reading: `format`, `fps` and `labels`, as `load_dataset` takes them.
    """
    protocol, budget = find_protocol(protocol).changed(merge_gap_s=merge_gap), budget or Budget()
    filters, method = filters_for(k, n), Intervals(intervals).method
    if choose_on and threshold is not None:
        raise InputError("Both a threshold and a split to choose one on were given. Give one.")
    if out is not None:
        check_result(out, ())
    whole = open_dataset(dataset, **reading)
    scored = videos_to_score(whole, split)
    source = Source(whole, model, predictions, prediction_format)
    notes = source.check_unseen(scored, asked_by_split=bool(split))

    point = source.given_point(threshold, k, n)
    if choose_on := choose_on or (None if point else source.choosing_split(scored)):
        point = source.choose_on(choose_on, budget, protocol, filters)
        if not point:
            notes.append(f"The operating point was sought on the split `{choose_on}`.")
    evaluation = evaluate_predictions(
        scored,
        source.predictions(scored),
        point,
        protocol,
        budget,
        choose_among=() if choose_on else filters,
        intervals=method,
        by=by,
        significant=significant,
        notes=notes,
    )
    return evaluation if out is None else replace(evaluation, report=evaluation.save(out))
