"""`review.json`: what was sampled and shown, which the reader's answers are counted against."""

from pathlib import Path
from typing import Any

from deep2.metrics.summary import POINT_KEYS
from deep2.operating_point import OperatingPoint
from endocore.config import Settings, parse_settings
from endocore.errors import InputError
from endocore.io.files import MAX_EXPORT_MIB, key_of, read_json

RECORD_FILE = "review.json"
POLYP_CLASSES = ("adenoma", "hyperplastic")
RELEVANT_CLASSES = (*POLYP_CLASSES, "second look")
CLASSES = (*RELEVANT_CLASSES, "inflammation", "bubble", "fold", "stool", "other")
# One polyp often raises several alarms, and must still count as one finding.
SAME = "same as previous"


class Alarm(Settings):
    """`boxes` holds the best box of each false frame: frame, x1, y1, x2, y2."""

    video_id: str
    first_frame: int
    last_frame: int
    peak_frame: int
    start_s: float
    duration_s: float
    boxes: list[tuple[int, float, float, float, float]]


class ReviewRecord(Settings):
    """`patients` maps each sampled procedure, with or without an alarm, to its patient."""

    data: str
    seed: int
    point: OperatingPoint
    protocol: str
    synthetic: bool
    notes: list[str]
    patients: dict[str, str]
    alarms: list[Alarm]

    @property
    def key(self) -> str:
        """Ties saved answers to exactly these alarms. The letter keeps it text in a spreadsheet."""
        return "r" + key_of(self.patients, [alarm.model_dump() for alarm in self.alarms])[:12]

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "review": self.key,
            "procedures": len(self.patients),
            "false_alarms": len(self.alarms),
            **self.point.model_dump(include=set(POINT_KEYS)),
            **self.model_dump(include={"data", "seed", "protocol", "synthetic", "notes"}),
        }


def read_record(folder: Path) -> ReviewRecord:
    path = folder / RECORD_FILE
    if not path.is_file():
        raise InputError(
            f"{folder}: has no {RECORD_FILE}. Give the folder that `deep2 review --out` wrote."
        )
    return parse_settings(ReviewRecord, read_json(path, MAX_EXPORT_MIB), str(path))
