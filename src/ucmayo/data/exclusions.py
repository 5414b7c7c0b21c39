"""Time ranges that the user leaves out of a score."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.tables import read_table
from endocore.io.tables.paths import TABLE_SUFFIXES
from endocore.video import VIDEO_SUFFIXES

logger = logging.getLogger(__name__)

_EARLY_S = 0.05
_TIME = r"((?:\d+:){0,2}\d+(?:\.\d+)?)"
_RANGE = re.compile(rf"\s*{_TIME}\s*[-–]\s*{_TIME}\s*")
_EXCLUSION_COLUMNS = {"video_id": str, "start_s": float, "end_s": float}


def _seconds(clock: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def _loosely(name: str) -> str:
    """An id without what typing and spreadsheets change: a suffix, letter case, leading zeros."""
    stem, _, suffix = name.casefold().rpartition(".")
    return (stem if f".{suffix}" in VIDEO_SUFFIXES else name.casefold()).lstrip("0")


def _read_exclusion(item: str | Path, video_ids: Collection[str]) -> pd.DataFrame:
    if Path(item).suffix.lower() in TABLE_SUFFIXES:
        ranges = read_table(item, _EXCLUSION_COLUMNS)
        if others := sorted(set(ranges["video_id"]) - set(video_ids)):
            unnamed = {_loosely(name): name for name in set(video_ids) - set(ranges["video_id"])}
            for name in others:
                if meant := unnamed.get(_loosely(name)):
                    raise InputError(f"{item}: no video has the id `{name}`. Write `{meant}`.")
            logger.warning("%s: also names videos that are not scored: %s.", item, some_of(others))
        return ranges
    match = _RANGE.fullmatch(str(item))
    if not match:
        raise InputError(
            f"Cannot leave out `{item}`. Give a range such as 90-130 or 1:30-2:10, or a table with "
            "the columns video_id, start_s and end_s."
        )
    if len(video_ids) != 1:
        raise InputError(
            f"The range {item} does not say which of {len(video_ids)} videos it is in. Give a "
            "table with the columns video_id, start_s and end_s."
        )
    return pd.DataFrame(
        [[*video_ids, *map(_seconds, match.groups())]], columns=[*_EXCLUSION_COLUMNS]
    )


def read_exclusions(items: Sequence[str | Path], video_ids: Collection[str]) -> pd.DataFrame:
    """Time ranges to leave out, each item a table of them or one range such as `1:30-2:10`."""
    tables = []
    for item in [items] if isinstance(items, str | Path) else items:
        ranges = _read_exclusion(item, video_ids)
        if len(backwards := ranges["video_id"][ranges["end_s"] <= ranges["start_s"]]):
            raise InputError(f"{item}: a range in {some_of(backwards)} must end after it starts.")
        tables.append(ranges[ranges["video_id"].isin(video_ids)][[*_EXCLUSION_COLUMNS]])
    return pd.concat(tables) if tables else pd.DataFrame(columns=[*_EXCLUSION_COLUMNS])


def mark_excluded(frames: pd.DataFrame, ranges: pd.DataFrame) -> pd.DataFrame:
    """Mark the frames from each range's start up to, and not including, its end."""
    excluded = frames["excluded"].to_numpy(copy=True)
    # At 29.97 a second, the frame that is sampled and reported at 1:30 begins just before it.
    times = (frames["time_s"] + (frames["step_s"] / 2).clip(upper=_EARLY_S)).to_numpy()
    rows_of = frames.groupby("video_id").indices
    for video_id, start, end in ranges[ranges["video_id"].isin(rows_of)].to_numpy():
        rows = rows_of[video_id]
        inside = rows[(times[rows] >= start) & (times[rows] < end)]
        if not len(inside):
            logger.warning(
                "%s has no sampled frame from %g to %g s to leave out.", video_id, start, end
            )
        excluded[inside] = True
    return frames.assign(excluded=excluded)
