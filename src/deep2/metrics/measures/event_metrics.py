"""Totals and breakdowns of the per-polyp and per-video tables.

Without an operating point those tables lack the outcome columns, and outcomes here are `None`.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from deep2.metrics.intervals import Intervals
from endocore.errors import InputError, some_of
from endocore.stats import Estimate, flat, paired_p_value, patient_bootstrap

FLEETING_S = (0.1, 0.5, 2, 5, 30)
SIGNIFICANT_UNDER_S = 5
_SIGNIFICANT = re.compile(r"adenom|malignan|carcinom|cancer|^(ad|tsa)$", re.IGNORECASE)
_NEGATED = re.compile(r"\b(?:non|(?:no|not|negative|without)\b).*", re.IGNORECASE)
NOT_GIVEN = {"unknown", "na", "n/a", "none", "?", "-"}

Row = dict[str, Any]


def found(polyps: pd.DataFrame, intervals: Intervals) -> Row:
    row: Row = {"polyps": len(polyps)}
    for count, share in (("detected", "sensitivity"), ("localised", "localised_sensitivity")):
        known = count in polyps
        row[count] = int(polyps[count].sum()) if known else None
        estimate = intervals.share(polyps[count], polyps["patient_id"]) if known else Estimate()
        row |= flat(**{share: estimate})
    return row


def false_alarms(videos: pd.DataFrame, intervals: Intervals) -> Row:
    per_video = per_minute = frame_rate = Estimate()
    counts: Row = dict.fromkeys(["false_alarms", "false_frames"])
    if "false_alarms" in videos and videos["polyp_free_frames"].any():
        counts = {name: int(videos[name].sum()) for name in counts}
        alarms, patients = videos["false_alarms"], videos["patient_id"]
        per_video = intervals.rate(alarms, patients)
        per_minute = intervals.rate(alarms, patients, videos["minutes"])
        frame_rate = intervals.share(videos["false_frames"], patients, videos["polyp_free_frames"])
    return counts | flat(
        false_alarms_per_video=per_video,
        false_alarms_per_minute=per_minute,
        false_frame_rate=frame_rate,
    )


def latency(polyps: pd.DataFrame, intervals: Intervals) -> list[Row]:
    """Quartiles are over the polyps that were found; the shares are of all polyps."""
    rows = []
    for hit, column in (("detected", "latency_s"), ("localised", "localised_latency_s")):
        if column not in polyps:
            continue
        delays, patients = polyps[column], polyps["patient_id"]
        seen = delays.dropna().to_numpy()
        quartiles = np.quantile(seen, [0.25, 0.75]).tolist() if len(seen) else [None, None]
        rows.append(
            {"hit": hit, "polyps": len(seen), "q1_s": quartiles[0], "q3_s": quartiles[1]}
            | flat(
                median_s=_median(seen, patients[delays.notna()]),
                within_1_s=intervals.share(delays <= 1, patients),
                within_3_s=intervals.share(delays <= 3, patients),
            )
        )
    return rows


def _median(values: np.ndarray, patients: pd.Series) -> Estimate:
    order = np.argsort(values)
    ascending = values[order]

    def middle(rows: np.ndarray) -> float:  # a resample's rows ascend, so it needs no sorting
        return float(ascending[rows[(len(rows) - 1) // 2]] + ascending[rows[len(rows) // 2]]) / 2

    return patient_bootstrap(middle, patients.to_numpy()[order])


def _duration_bins(polyps: pd.DataFrame) -> dict[str, pd.DataFrame]:
    time = polyps["time_in_view_s"]
    bins = {f"under {limit:g} s": polyps[time < limit] for limit in FLEETING_S}
    return bins | {f"{FLEETING_S[-1]:g} s or more": polyps[time >= FLEETING_S[-1]], "all": polyps}


def by_time_in_view(polyps: pd.DataFrame, intervals: Intervals) -> list[Row]:
    bins = _duration_bins(polyps)
    return [{"time_in_view": name, **found(group, intervals)} for name, group in bins.items()]


def against_endoscopist(
    polyps: pd.DataFrame, videos: pd.DataFrame, intervals: Intervals
) -> list[Row]:
    """Per duration bin, the 2×2 table over the polyps for which the endoscopist's part is known."""
    if not {"endoscopist_detected", "detected"} <= set(polyps):
        return []
    judged, rows = polyps.dropna(subset="endoscopist_detected"), []
    for name, group in _duration_bins(judged).items() if len(judged) else ():
        detector, person = group["detected"], group["endoscopist_detected"].astype(bool)
        only_detector, only_person = detector & ~person, person & ~detector
        extra = only_detector.groupby(group["video_id"]).sum()
        extra = extra.reindex(videos["video_id"], fill_value=0)
        rows.append(
            {
                "time_in_view": name,
                "polyps": len(group),
                "both": int((detector & person).sum()),
                "detector_only": int(only_detector.sum()),
                "endoscopist_only": int(only_person.sum()),
                "neither": int((~detector & ~person).sum()),
                "p_value": paired_p_value(only_detector.sum(), only_person.sum())
                if len(group)
                else None,
            }
            | flat(
                detector=intervals.share(detector, group["patient_id"]),
                endoscopist=intervals.share(person, group["patient_id"]),
                extra_per_video=intervals.rate(extra, videos["patient_id"]),
            )
        )
    return rows


def clinical_significance(
    polyps: pd.DataFrame, significant: Sequence[str], intervals: Intervals
) -> Row | None:
    """The share of fleeting polyps, among those with a `histology`, that is significant.

    Unless `significant` lists the values, those are the ones that name an adenoma or a cancer.
    """
    histology = polyps.get("histology", pd.Series(dtype=str)).dropna().astype(str)
    histology = histology[~histology.str.lower().isin(NOT_GIVEN)]
    values = sorted(set(histology))
    wanted = {value.lower() for value in significant}
    if absent := wanted - {value.lower() for value in values}:
        raise InputError(
            f"No scored polyp has the histology {some_of(sorted(absent))}. "
            f"The `histology` column holds: {some_of(values, 20) or 'nothing'}."
        )
    counted = [
        value
        for value in values
        if (value.lower() in wanted if wanted else _SIGNIFICANT.search(_NEGATED.sub("", value)))
    ]
    if not values:
        return None
    fleeting = histology[polyps["time_in_view_s"] < SIGNIFICANT_UNDER_S].isin(counted)
    # Where no value is recognised, a share of 0 would only reflect the wording.
    share = (
        intervals.share(fleeting, polyps["patient_id"][fleeting.index]) if counted else Estimate()
    )
    return {
        "under_s": SIGNIFICANT_UNDER_S,
        "polyps": len(fleeting),
        "significant": int(fleeting.sum()) if counted else None,
        **flat(share=share),
        "significant_values": counted,
        "other_values": [value for value in values if value not in counted],
    }
