"""Results with the cause of each failure, and the findings on each polyp. No pixel is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from deep2.metrics.counting.events import Events
from deep2.metrics.failures.causes import (
    ALARM_CAUSES,
    MISS_CAUSES,
    UNBOXED,
    UNTIMELY,
    explain_alarms,
    explain_polyps,
)
from deep2.metrics.failures.stills import (
    FALSE_BOX_CAUSES,
    MISSED_BOX_CAUSES,
    best_f1_threshold,
    still_failures,
)
from deep2.metrics.intervals import Intervals
from deep2.metrics.measures.fragments import PER_POLYP, count_fragments
from deep2.metrics.summary import Results
from deep2.operating_point import OperatingPoint
from endocore.stats import Estimate, flat

_CAUSE_KEYS = ("miss_causes", "alarm_causes", "missed_box_causes", "false_box_causes")


@dataclass(frozen=True, repr=False)
class Diagnosis(Results):
    """`missed_boxes` and `false_boxes` are those of stills. `detector` is its name in reports."""

    detector: str
    missed_boxes: pd.DataFrame
    false_boxes: pd.DataFrame


def _counts(table: pd.DataFrame, causes: Sequence[str]) -> dict[str, int]:
    """Causes that only some protocols and datasets allow are named only where they occur."""
    counts = {cause: int((table["cause"] == cause).sum()) for cause in causes}
    return {cause: n for cause, n in counts.items() if n or cause not in (UNTIMELY, UNBOXED)}


def diagnose(results: Results, detector: str) -> Diagnosis:
    events, polyps, alarms = results.events, results.polyps, results.alarms
    summary = results.summary | flat(**dict.fromkeys(PER_POLYP, Estimate()))
    summary |= {key: {} for key in _CAUSE_KEYS}
    missed_boxes = false_boxes = pd.DataFrame()
    if events:
        polyps = polyps.join(explain_polyps(events, results.protocol).join(count_fragments(events)))
        alarms = alarms.join(explain_alarms(events.timeline, alarms))
    if events and len(polyps):
        summary["miss_causes"] = _counts(polyps, MISS_CAUSES)
        found, rate = polyps[polyps["localised"]], Intervals(summary["intervals"]).rate
        summary |= flat(
            **{key: rate(found[column], found["patient_id"]) for key, column in PER_POLYP.items()}
        )
    if events and events.timeline.free_frames:
        summary["alarm_causes"] = _counts(alarms, ALARM_CAUSES)
    if not events and summary["stills"] and not summary["videos"]:
        # No alarm budget can choose a point on stills, but their failures still need a threshold.
        threshold = best_f1_threshold(results.matching)
        events = Events(results.replay, OperatingPoint(threshold=threshold))
        note = f"Failures are listed at the threshold {threshold}, which has the best F1 here."
        summary["notes"] = [*summary["notes"], note]
    if events and summary["stills"]:
        missed_boxes, false_boxes = still_failures(results.matching, events.level)
        summary["missed_box_causes"] = _counts(missed_boxes, MISSED_BOX_CAUSES)
        summary["false_box_causes"] = _counts(false_boxes, FALSE_BOX_CAUSES)
    fields = vars(replace(results, summary=summary, polyps=polyps, alarms=alarms, events=events))
    return Diagnosis(
        **fields, detector=detector, missed_boxes=missed_boxes, false_boxes=false_boxes
    )
