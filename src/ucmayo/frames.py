"""The frame table: a row for each sampled frame, from which every score is replayed."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.tables import read_table
from endocore.io.tables.paths import TABLE_SUFFIXES
from endocore.video import VIDEO_SUFFIXES
from endocore.video.base import TIME_TOLERANCE_S
from ucmayo.rule import GRADES, check_grades

logger = logging.getLogger(__name__)

_DEFAULTS = {"excluded": False, "synthetic": False, "model_id": "", "step_s": np.nan}
_EARLY_S = 0.05
_TIME = r"((?:\d+:){0,2}\d+(?:\.\d+)?)"
_RANGE = re.compile(rf"\s*{_TIME}\s*[-–]\s*{_TIME}\s*")
_EXCLUSION_COLUMNS = {"video_id": str, "start_s": float, "end_s": float}


def sampling_step(times: np.ndarray) -> float:
    """The mean spacing of sorted times, gaps aside. The mean undoes the rounding of timestamps."""
    spacings = np.diff(times)
    if not len(spacings):
        return 0.0
    usual = np.quantile(spacings, 0.5, method="lower")
    return float(spacings[spacings < 1.6 * usual].mean())


def read_frames(path: str | Path) -> pd.DataFrame:
    """Read a frame table, in time order within each video and with every row's `step_s`."""
    frames = read_table(
        path,
        required={"video_id": str, "time_s": float, "informative": bool},
        optional={"mayo": int} | {name: type(value) for name, value in _DEFAULTS.items()},
    )
    if "mayo" not in frames:
        raise InputError(f"{path}: no column `mayo`. Add each informative frame's grade, 0 to 3.")
    if frames.empty:
        raise InputError(f"{path}: has a header and no frames. Export it again.")
    for name, default in _DEFAULTS.items():
        frames[name] = (
            frames[name].fillna(default).astype(type(default)) if name in frames else default
        )
    # A rejected frame needs no grade, so a placeholder such as -1 is no fault there.
    frames["mayo"] = frames["mayo"].where(frames["informative"] | frames["mayo"].isin(GRADES))
    check_grades(frames["mayo"], frames["video_id"], path)
    faults = {
        "is informative and has no `mayo`. Grade it, or set `informative` to 0": (
            frames["informative"] & frames["mayo"].isna()
        ),
        "is listed twice. Keep one row, or give each recording its own `video_id`": (
            frames.duplicated(["video_id", "time_s"])
        ),
        "has a `step_s` that is not above 0. Correct it, or drop the column": frames["step_s"] <= 0,
    }
    for cause, rows in faults.items():
        if rows.any():
            first = frames[rows].iloc[0]
            raise InputError(
                f"{path}: the frame of {first.video_id} at {first.time_s:g} s {cause}."
            )
    frames = frames.iloc[np.lexsort((frames["time_s"], pd.factorize(frames["video_id"])[0]))]
    steps = frames.groupby("video_id")["time_s"].transform(lambda t: sampling_step(t.to_numpy()))
    return frames.assign(step_s=frames["step_s"].fillna(steps)).reset_index(drop=True)


def for_storage(frames: pd.DataFrame) -> pd.DataFrame:
    return frames.astype(dict.fromkeys(("informative", "excluded", "synthetic"), int))


def resample(frames: pd.DataFrame, per_second: float) -> pd.DataFrame:
    """The rows that sampling at a lower rate would have taken: those on display at each tick."""
    times = frames["time_s"]
    ends = times.groupby(frames["video_id"]).shift(-1).fillna(times + frames["step_s"])
    first_tick, next_tick = (np.ceil((t - TIME_TOLERANCE_S) * per_second) for t in (times, ends))
    return frames.assign(step_s=frames["step_s"].clip(lower=1 / per_second))[first_tick < next_tick]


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


def exclude(frames: pd.DataFrame, ranges: pd.DataFrame) -> pd.DataFrame:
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
