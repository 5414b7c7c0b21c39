"""Paired differences between the results of detectors on the same videos."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deep2.geometry import CORNERS
from deep2.metrics.diagnosis import Diagnosis
from deep2.metrics.measures.box_metrics import RECALLS
from deep2.metrics.measures.fragments import PER_POLYP
from deep2.metrics.summary import Results
from endocore.stats import bootstrap_sums, flat, sign_flip_p_value

ResultsT = TypeVar("ResultsT", bound=Diagnosis, covariant=True)
OUTCOME_RANKS = {"missed": 0, "detected": 1, "localised": 2, "found": 2}
_OUTCOMES = {"sensitivity": "detected", "localised_sensitivity": "localised"}


@dataclass(frozen=True)
class Compared(Generic[ResultsT]):
    """`differences` are first minus second, for each pair; those at a point need both to have one.

    `polyps` lists those that some detector found or localised and another did not, and `boxes`
    the same for the true boxes of stills.
    """

    evaluations: dict[str, ResultsT]
    differences: list[dict[str, Any]]
    polyps: pd.DataFrame
    boxes: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.evaluations)}>"

    @property
    def first(self) -> ResultsT:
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
        """What `--json` prints: each of the `detectors`' summaries, and the `differences`."""
        detectors = {name: one.summary for name, one in self.evaluations.items()}
        return {"detectors": detectors, "differences": self.differences}

    @property
    def precision_differences(self) -> pd.DataFrame:
        """For each pair, the difference in precision at each recall, at IoU 0.5."""
        rows = [
            {"first": first, "second": second, "recall": round(recall, 2)}
            | flat(difference=(mine - theirs).estimate)
            for (first, one), (second, other) in combinations(self.evaluations.items(), 2)
            for recall, mine, theirs in zip(
                RECALLS, one.resampled_precisions, other.resampled_precisions, strict=False
            )
        ]
        return pd.DataFrame(rows)


def _mean_difference(gains: pd.Series, patients: pd.Series) -> dict[str, Any]:
    """Both detectors are scored on each draw of patients, which is what pairs them."""
    counts = np.column_stack([gains, np.ones(len(gains))])
    return flat(difference=bootstrap_sums(lambda sums: sums[:, 0] / sums[:, 1], counts, patients))


def _event_differences(first: Results, second: Results) -> Iterator[dict[str, Any]]:
    patients = first.polyps["patient_id"]
    for measure, column in _OUTCOMES.items():
        gains = first.polyps[column].astype(int) - second.polyps[column].astype(int)
        yield {
            "measure": measure,
            **_mean_difference(gains, patients),
            "only_first": int((gains > 0).sum()),
            "only_second": int((gains < 0).sum()),
            "p_value": sign_flip_p_value(gains, patients),
        }
    more_alarms = first.videos["false_alarms"] - second.videos["false_alarms"]
    alarms = _mean_difference(more_alarms, first.videos["patient_id"])
    yield {"measure": "false_alarms_per_video", **alarms}
    for measure, column in PER_POLYP.items():
        counts = [
            part
            for polyps in (first.polyps, second.polyps)
            for part in (polyps[column] * polyps["localised"], polyps["localised"])
        ]
        more = bootstrap_sums(
            lambda sums: sums[:, 0] / sums[:, 1] - sums[:, 2] / sums[:, 3],
            np.column_stack(counts),
            patients,
        )
        yield {"measure": measure, **flat(difference=more)}


def differences(evaluations: Mapping[str, Results]) -> list[dict[str, Any]]:
    rows = []
    for (first_name, first), (second_name, second) in combinations(evaluations.items(), 2):
        measures = list(_event_differences(first, second)) if first.point and second.point else []
        measures += [
            {"measure": name, **flat(difference=(one - second.resampled[name]).estimate)}
            for name, one in first.resampled.items()
            if name in second.resampled
        ]
        rows += [{"first": first_name, "second": second_name, **row} for row in measures]
    return rows


def _differing(
    where: pd.DataFrame, outcomes: Mapping[str, ArrayLike], causes: Mapping[str, ArrayLike]
) -> pd.DataFrame:
    by = pd.DataFrame({f"by {name}": one for name, one in outcomes.items()}, where.index)
    why = pd.DataFrame({f"cause for {name}": one for name, one in causes.items()}, where.index)
    return where.join(by).join(why)[by.nunique(axis=1) > 1]


def disputed_polyps(evaluations: Mapping[str, Diagnosis]) -> pd.DataFrame:
    """`best_frame` is that of the detector that did best."""
    polyps = next(iter(evaluations.values())).polyps
    judged = {name: one.polyps for name, one in evaluations.items() if one.point}
    outcomes = {
        name: np.select([one["localised"], one["detected"]], ["localised", "detected"], "missed")
        for name, one in judged.items()
    }
    where = polyps[["video_id", "polyp_id", "first_frame", "last_frame", "time_in_view_s"]]
    table = _differing(where, outcomes, {name: one["cause"] for name, one in judged.items()})
    frames = [
        judged[max(judged, key=lambda name: OUTCOME_RANKS[outcomes[name][row]])]["best_frame"][row]
        for row in table.index
    ]
    table = table.assign(start_s=polyps["start_s"].loc[table.index], best_frame=frames)
    return table.reset_index(drop=True)


def disputed_boxes(evaluations: Mapping[str, Diagnosis]) -> pd.DataFrame:
    missed = {name: one.missed_boxes for name, one in evaluations.items() if one.events}
    if not missed or not next(iter(evaluations.values())).summary["stills"]:
        return pd.DataFrame()
    where = pd.concat(missed.values())[["video_id", "polyp_id", *CORNERS]]
    where = where[~where.index.duplicated()].sort_index()
    causes = {
        name: one["cause"].reindex(where.index, fill_value="") for name, one in missed.items()
    }
    outcomes = {name: np.where(cause == "", "found", "missed") for name, cause in causes.items()}
    return _differing(where, outcomes, causes).reset_index(drop=True)
