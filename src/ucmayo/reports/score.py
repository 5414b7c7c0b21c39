"""The report of one scored video, and the page that lists a batch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from endocore.account import LeftOut
from endocore.io.tables.cells import escape_formula
from endocore.procedures.store import video_folder
from endocore.report import write_report
from endocore.video.base import spread
from endocore.video.clock import to_the_tenth
from ucmayo.data.corrections import recording_key
from ucmayo.reports.parts import (
    explain_basis,
    extent_line,
    percent,
    scores_table,
    segments_table,
    span,
    verdict,
)
from ucmayo.reports.pictures import COVER, PICTURE, FramePictures, total_cover
from ucmayo.reports.timeline import lanes_of, length_of, segment_marks, ticks
from ucmayo.rule import GRADES
from ucmayo.scoring.pooled import pool
from ucmayo.scoring.video_score import VideoScore, informative_rows

_SIZE = 6
_BEST_FRAMES = 24


def _evenly(rows: pd.DataFrame) -> pd.DataFrame:
    """Evenly spread rows, not the most convincing.

    Those with a picture are preferred, to spare decoding.
    """
    ready = rows[rows[PICTURE] != ""]
    rows = ready if len(ready) >= _SIZE else rows
    return rows.iloc[spread(len(rows), _SIZE)] if len(rows) else rows


def _clearest(rows: pd.DataFrame) -> pd.DataFrame:
    """The best frame of each equal share of the informative footage."""
    shares = np.arange(len(rows)) * _BEST_FRAMES // max(len(rows), 1)
    return rows.loc[rows["p_informative"].groupby(shares).idxmax()]


def choose_galleries(score: VideoScore, informative: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of the frames to show, by their gallery's heading."""
    groups = {}
    if score.method == "none":
        groups["The clearest frames, spread over the video"] = _clearest(informative)
    elif score.is_ungradable:
        groups["Informative frames"] = _evenly(informative)
    elif pooled := pool(informative):
        most = pooled.attention.nlargest(2 * _SIZE)
        heading = f"Frames that the model relied on most: {most.sum():.0%} of its attention"
        groups[heading] = informative.loc[most.index].assign(attention=most)
    else:
        grades = informative["mayo"]
        worse = grades > score.mayo
        towards = (grades == score.mayo) | (worse & (score.rule.share != "own"))
        if deciding := score.decided_by:
            towards &= informative["time_s"].between(deciding.start_s, deciding.end_s, "left")
        groups["Frames that decided the score"] = _evenly(informative[towards])
        groups["Worse frames, too few to raise the score"] = _evenly(informative[worse & ~towards])
    if stretch := score.worst_stretch:
        within = informative["time_s"].between(stretch.start_s, stretch.end_s, inclusive="left")
        groups["The worst 10 seconds"] = _evenly(informative[within])
    return {name: rows for name, rows in groups.items() if len(rows)}


def _caption(row: Mapping[Any, Any]) -> str:
    words = [to_the_tenth(row["time_s"])]
    if pd.notna(grade := row["mayo"]):
        words.append(f"Mayo {grade} ({row[f'p_mayo_{grade}']:.0%})")
    if "attention" in row:
        words.append(f"attention {row['attention']:.1%}")
    return " · ".join(words)


def _pictures(
    score: VideoScore, frames: pd.DataFrame, pictures: FramePictures, content: Sequence[str]
) -> dict[str, Any]:
    """The galleries, and the reel that the page plays, which has their frames too."""
    informative = informative_rows(frames)
    groups = choose_galleries(score, informative)
    wanted = informative.index.isin([place for rows in groups.values() for place in rows.index])
    taken = informative[[PICTURE, COVER]].copy()
    # Stored pictures are always covered, so that a folder holds no others but in marked pages.
    is_stored = taken[COVER] != ""
    taken.update(
        pictures.of(informative[wanted | is_stored if pictures.uncovered else wanted & ~is_stored])
    )
    uris, cover = taken[PICTURE], total_cover(taken[COVER])

    def shown(rows: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            row | {"uri": uris[place], "caption": _caption(row)}
            for place, row in rows[uris[rows.index] != ""].to_dict("index").items()
        ]

    return {
        "galleries": {name: shown(rows) for name, rows in groups.items()},
        "reel": shown(informative),
        "cover": str(cover) if cover.pictures else "",
        "recording": recording_key(content),
        "id_cell": escape_formula(score.video_id),
        "starts": [to_the_tenth(start) for start in frames.groupby("part")["time_s"].min()],
    }


def _tiles(score: VideoScore) -> list[tuple[str, str, str]]:
    footage = (
        f"{score.informative_frames} of {score.frames} frames can be graded "
        f"({score.informative_s:g} s)"
    )
    items = ", ".join(f"{item} {value}" for item, value in list(score.items.items())[:-1])
    tiles = [("Score", verdict(score), items if score.mayo is None else score.activity)]
    if score.severity is not None:
        tiles.append(("Severity", f"{score.severity:.2f}", "the frames' average grade, 0 to 3"))
    if minute := score.worst_minute:
        tiles.append(("Worst minute", f"{minute.mean_grade:.2f}", f"severity, {span(minute)}"))
    tiles.append(("Informative", percent(score.informative_fraction), footage))
    if changes := [n for n in (score.frames_to_lower, score.frames_to_raise) if n is not None]:
        tiles.append(("Frames to regrade for another score", str(min(changes)), score.margin))
    return tiles


def write_video_report(
    folder: Path,
    score: VideoScore,
    frames: pd.DataFrame,
    pictures: FramePictures | None = None,
    content: Sequence[str] = (),
) -> None:
    """Write `report.html`. With `pictures`, `frames` has their columns, and `content` the
    fingerprints of the files that a reader's corrections will be about."""
    rule, length_s = score.rule, length_of(frames)
    counted = ["", *map(percent, score.shares or [None] * 3)]
    proportions = score.proportions or (None,) * len(GRADES)
    needed = ["", *map(percent, rule.thresholds)]
    about = frames.filter(["model_id", "runtime", "precision"]).iloc[0]
    shown = _pictures(score, frames, pictures, content) if pictures else {}
    is_uncalibrated = score.method == "rule" and not rule.calibrated
    write_report(
        folder / "report.html",
        "ucmayo",
        "video.html",
        title=score.video_id,
        subtitle="Mayo endoscopic subscore" if score.has_grades else "",
        synthetic=score.synthetic,
        uncovered=bool(pictures and pictures.uncovered),
        sampled=len(frames),
        script="video.js" if shown.get("reel") else None,
        score=score,
        tiles=_tiles(score),
        notes=score.warnings + [explain_basis(score)] * is_uncalibrated,
        basis=explain_basis(score),
        lanes=lanes_of(score, frames),
        marks=segment_marks(frames),
        length_s=length_s,
        ticks=ticks(length_s),
        worst=score.worst_stretch and span(score.worst_stretch),
        decided=score.decided_by and span(score.decided_by),
        segments=segments_table(score),
        extent=extent_line(score),
        grades=[
            [f"Mayo {g}", score.counts[g], percent(proportions[g]), counted[g], needed[g]]
            for g in GRADES
        ],
        about=", ".join(filter(None, about)),
        **{"galleries": {}, "reel": [], "starts": [], "cover": ""} | shown,
    )


def as_left_out(failures: Mapping[str, str]) -> list[LeftOut]:
    """The entry for the videos that could not be scored, if there are any."""
    entry = LeftOut("video", tuple(failures), len(failures), "could not be scored")
    return [entry] if failures else []


def write_index(
    out: Path,
    scores: Sequence[VideoScore],
    failures: Mapping[str, str],
    left_out: Sequence[LeftOut],
    omitted: int = 0,
    notes: Sequence[str] = (),
) -> Path:
    """Write the list of videos. Return its name, or that of the only video's report.

    omitted: how many more videos the folder holds, whose reasons are in `left_out`.
    """
    pages = [video_folder(Path(), score.video_id) / "report.html" for score in scores]
    header, rows = scores_table(scores)
    write_report(
        out / "report.html",
        "ucmayo",
        "batch.html",
        title="Mayo scores" if any(score.has_grades for score in scores) else "Videos",
        subtitle=explain_basis(scores[0]) if scores else "",
        synthetic=any(score.synthetic for score in scores),
        header=header,
        notes=[*(f"Not scored: {cause}" for cause in failures.values()), *notes],
        rows=[(quote(page.as_posix()), row) for page, row in zip(pages, rows, strict=True)],
        given=len(scores) + len(failures) + omitted,
        left_out=[*left_out, *as_left_out(failures)],
    )
    return pages[0] if len(pages) == 1 and not (failures or omitted) else Path("report.html")
