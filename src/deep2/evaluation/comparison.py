"""Several detectors on the same videos, each at its best point within one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.detectors import Model
from deep2.evaluation.single import Evaluation, evaluate_predictions
from deep2.evaluation.sources import Source, open_dataset, videos_to_score
from deep2.metrics.curve import FILTERS
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.operating_point import Budget
from deep2.predictions import Predictions
from deep2.reports.files import write_tables
from endocore.errors import InputError
from endocore.io.files import write_json
from endocore.io.outputs import check_result
from endocore.models.folder import CARD_FILE
from endocore.stats import bootstrap_sums, flat, sign_flip_p_value

Entry = Model | Predictions
_OUTCOMES = {"sensitivity": "detected", "localised_sensitivity": "localised"}


@dataclass(frozen=True)
class Comparison:
    """`differences` are first minus second, for each pair of detectors that both have a point.

    `polyps` lists those that some detector found or localised and another did not.
    """

    evaluations: dict[str, Evaluation]
    differences: list[dict[str, Any]]
    polyps: pd.DataFrame
    report: Path | None = None

    @property
    def first(self) -> Evaluation:
        return next(iter(self.evaluations.values()))

    @property
    def synthetic(self) -> bool:
        return any(one.summary["synthetic"] for one in self.evaluations.values())

    @property
    def detectors(self) -> pd.DataFrame:
        """A row of figures per detector."""
        rows = [
            {"detector": name}
            | {
                key: value
                for key, value in one.summary.items()
                if not isinstance(value, list | dict)
            }
            for name, one in self.evaluations.items()
        ]
        return pd.DataFrame(rows)

    @property
    def notes(self) -> list[str]:
        """Notes on all detectors come once; the others carry their detector's name."""
        own = {name: one.summary["notes"] for name, one in self.evaluations.items()}
        shared = [
            note
            for note in self.first.summary["notes"]
            if all(note in notes for notes in own.values())
        ]
        return shared + [
            f"{name}: {note}" for name, notes in own.items() for note in notes if note not in shared
        ]

    @property
    def summary(self) -> dict[str, Any]:
        detectors = {name: one.summary for name, one in self.evaluations.items()}
        return {"detectors": detectors, "differences": self.differences}

    def save(self, folder: str | Path) -> Path:
        """Write the tables, figures and report, and return the report's path."""
        from deep2.reports.comparison import write_comparison_report

        folder = Path(folder)
        fronts = {name: one.frontier for name, one in self.evaluations.items()}
        tables = {
            "frontiers": pd.concat(fronts, names=["detector"]).reset_index(0),
            "detectors": self.detectors,
            "differences": pd.DataFrame(self.differences),
            "disputed_polyps": self.polyps,
        }
        write_tables(folder, tables, self.synthetic)
        write_json(folder / "comparison.json", self.summary)
        return write_comparison_report(self, folder)


def _mean_difference(gains: pd.Series, patients: pd.Series) -> dict[str, Any]:
    """Both detectors are scored on each draw of patients, which is what pairs them."""
    counts = np.column_stack([gains, np.ones(len(gains))])
    return flat(difference=bootstrap_sums(lambda sums: sums[:, 0] / sums[:, 1], counts, patients))


def _differences(evaluations: dict[str, Evaluation]) -> list[dict[str, Any]]:
    rows = []
    for (first_name, first), (second_name, second) in combinations(evaluations.items(), 2):
        pair, patients = {"first": first_name, "second": second_name}, first.polyps["patient_id"]
        for measure, column in _OUTCOMES.items():
            gains = first.polyps[column].astype(int) - second.polyps[column].astype(int)
            rows.append(
                {
                    **pair,
                    "measure": measure,
                    **_mean_difference(gains, patients),
                    "only_first": int((gains > 0).sum()),
                    "only_second": int((gains < 0).sum()),
                    "p_value": sign_flip_p_value(gains, patients),
                }
            )
        more_alarms = first.videos["false_alarms"] - second.videos["false_alarms"]
        alarms = _mean_difference(more_alarms, first.videos["patient_id"])
        rows.append({**pair, "measure": "false_alarms_per_video", **alarms})
    return rows


def _disputed(evaluations: dict[str, Evaluation], polyps: pd.DataFrame) -> pd.DataFrame:
    outcomes = pd.DataFrame(index=polyps.index)
    for name, evaluation in evaluations.items():
        found = [evaluation.polyps["localised"], evaluation.polyps["detected"]]
        outcomes[f"by {name}"] = np.select(found, ["localised", "detected"], "missed")
    where = polyps[["video_id", "polyp_id", "first_frame", "last_frame", "time_in_view_s"]]
    return where.join(outcomes)[outcomes.nunique(axis=1) > 1].reset_index(drop=True)


def _named(detectors: Sequence[str | Path] | Mapping[str, Entry]) -> dict[str, Entry]:
    if isinstance(detectors, Mapping):
        return dict(detectors)
    paths = [Path(path) for path in detectors]
    for names in ([path.stem for path in paths], [str(path) for path in paths]):
        if len(set(names)) == len(paths):
            return dict(zip(names, paths, strict=True))
    raise InputError("One detector was given twice. Give each of them once.")


def _source(dataset: Dataset, entry: Entry, prediction_format: str | None) -> Source:
    if isinstance(entry, Predictions):
        return Source(dataset, predictions=entry)
    if callable(entry) or (Path(entry) / CARD_FILE).is_file():
        return Source(dataset, model=entry)
    return Source(dataset, predictions=entry, prediction_format=prediction_format)


def compare(
    dataset: str | Path | Dataset,
    detectors: Sequence[str | Path] | Mapping[str, Entry],
    *,
    split: str | None = None,
    protocol: str | Protocol = "deep2",
    merge_gap: float | None = None,
    budget: Budget | None = None,
    choose_on: str | None = None,
    prediction_format: str | None = None,
    out: str | Path | None = None,
    **reading: Any,
) -> Comparison:
    """Compare predictions files or model folders; a mapping names them, and may hold functions.

    To match the budget, every detector's point is chosen afresh on the same videos: the split
    `choose_on`, else val when test is scored and all cover val, else the scored videos.
    """
    entries = _named(detectors)
    if len(entries) < 2:
        raise InputError("A comparison needs two or more detectors. For one, use `deep2 eval`.")
    protocol, budget = find_protocol(protocol).changed(merge_gap_s=merge_gap), budget or Budget()
    if out is not None:
        check_result(out, ())
    whole = open_dataset(dataset, **reading)
    scored = videos_to_score(whole, split)
    sources = {name: _source(whole, entry, prediction_format) for name, entry in entries.items()}
    if not choose_on and all(source.choosing_split(scored) for source in sources.values()):
        choose_on = "val"
    evaluations = {}
    for name, source in sources.items():
        notes = source.check_unseen(scored, asked_by_split=bool(split))
        point = source.choose_on(choose_on, budget, protocol, FILTERS) if choose_on else None
        evaluations[name] = evaluate_predictions(
            scored,
            source.predictions(scored),
            point,
            protocol,
            budget,
            choose_among=() if choose_on else FILTERS,
            notes=notes,
        )
    fitted = {name: one for name, one in evaluations.items() if one.point}
    polyps = next(iter(evaluations.values())).polyps
    comparison = Comparison(evaluations, _differences(fitted), _disputed(fitted, polyps))
    return comparison if out is None else replace(comparison, report=comparison.save(out))
