"""The report of one scored video, and the page that lists a batch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np
import pandas as pd

from endocore.image.view import view_of
from endocore.io.files import safe_name
from endocore.report import GREY, drawing, figure_uri, picture_uri, write_report
from endocore.video.base import spread
from ucmayo.data.frame_table import counted
from ucmayo.data.recordings import Part
from ucmayo.reports.parts import percent, scores_table, verdict
from ucmayo.rule import GRADES
from ucmayo.scoring.video_score import VideoScore, clock

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRADE_COLOURS = ("#009e73", "#e6b800", "#e67300", "#b3122e")
_GALLERY_SIZE = 6
_PICTURE_SIDE = 256


def video_folder(out: Path, video_id: str) -> Path:
    return out / "videos" / safe_name(video_id)


def _spans(frames: pd.DataFrame) -> list[tuple[float, float]]:
    """(start, length) of each run of neighbouring frames."""
    starts, steps = frames["time_s"].to_numpy(), frames["step_s"].to_numpy()
    runs = np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts) > 1.6 * steps[:-1]) + 1)
    return [(starts[r[0]], starts[r[-1]] + steps[r[-1]] - starts[r[0]]) for r in runs if len(r)]


def timeline_figure(score: VideoScore, frames: pd.DataFrame) -> "Figure":
    kept = counted(frames)
    graded = kept[kept["informative"]]
    uncounted = [
        ("Left out", frames[frames["excluded"]], "#5b3a9b"),
        ("Frozen", frames[frames["frozen"] & ~frames["excluded"]], "#0072b2"),
        ("Other light", kept[kept["other_light"]], "#6b5b3a"),
    ]
    lanes = [lane for lane in uncounted if len(lane[1])]
    lanes.append(("Rejected", kept[~kept["informative"] & ~kept["other_light"]], GREY))
    lanes += [(f"Mayo {g}", graded[graded["mayo"] == g], _GRADE_COLOURS[g]) for g in GRADES]
    with drawing(10, 2.3) as (figure, axes):
        if stretch := score.worst_stretch:
            axes.axvspan(stretch.start_s, stretch.end_s, color="#e6e9ed")
        for height, (_, rows, colour) in enumerate(lanes):
            # The outline keeps a single frame of a long video visible.
            axes.broken_barh(_spans(rows), (height - 0.4, 0.8), color=colour, linewidth=0.3)
        axes.set_yticks(range(len(lanes)), [name for name, _, _ in lanes])
        axes.set(ylim=(-0.5, len(lanes) - 0.5), xlabel="Minutes and seconds")
        axes.margins(x=0)
        axes.locator_params(axis="x", steps=[1, 1.2, 3, 6, 10])
        axes.xaxis.set_major_formatter(lambda seconds, _: clock(seconds))
    return figure


def _galleries(
    score: VideoScore, frames: pd.DataFrame, parts: Sequence[Part]
) -> dict[str, list[tuple[str, str]]]:
    """Frames spread evenly over each group, and not its most convincing ones.

    Rejected frames are never shown: they include the room and the people in it.
    """
    kept = counted(frames)
    graded = kept[kept["informative"]]
    groups = {}
    if score.mayo is None:
        groups["Informative frames"] = graded
    else:
        towards = graded["mayo"] == score.mayo
        towards |= (graded["mayo"] > score.mayo) & (score.rule.share == "cumulative")
        groups["Frames that decided the score"] = graded[towards]
        groups["Worse frames, too few to count"] = graded[(graded["mayo"] > score.mayo) & ~towards]
    if stretch := score.worst_stretch:
        within = graded["time_s"].between(stretch.start_s, stretch.end_s, inclusive="left")
        groups["The worst 10 seconds"] = graded[within]
    shown = {
        name: rows.iloc[spread(len(rows), _GALLERY_SIZE)]
        for name, rows in groups.items()
        if len(rows)
    }
    if not shown:
        return {}
    uris = {}
    for number, indices in pd.concat(shown.values()).groupby("part")["frame"]:
        view = view_of(parts[number].video, _PICTURE_SIDE)
        for frame in parts[number].video.frames_at(sorted(set(indices))):
            if view.shows(frame):
                uris[number, frame.index] = picture_uri(view.picture(frame))

    def caption(row: pd.Series) -> str:
        return f"{clock(row['time_s'])} · Mayo {row['mayo']} ({row[f'p_mayo_{row.mayo}']:.0%})"

    return {
        name: [
            (uris[row["part"], row["frame"]], caption(row))
            for _, row in rows.iterrows()
            if (row["part"], row["frame"]) in uris
        ]
        for name, rows in shown.items()
    }


def _tiles(score: VideoScore) -> list[tuple[str, str, str]]:
    footage = f"{sum(score.counts)} of {score.frames} frames, {score.informative_s:g} s"
    footage += f"; {score.frames - sum(score.counts)} rejected"
    footage += f"; {score.excluded_s:g} s left out" if score.excluded_s else ""
    tiles = [
        ("Score", verdict(score), "" if score.mayo is None else score.state),
        ("Informative", percent(score.informative_fraction), footage),
    ]
    if changes := [n for n in (score.frames_to_lower, score.frames_to_raise) if n is not None]:
        tiles.append(("Frames to change it", str(min(changes)), score.margin))
    if stretch := score.worst_stretch:
        span = f"mean grade, {clock(stretch.start_s)} to {clock(stretch.end_s)}"
        tiles.append(("Worst 10 seconds", f"{stretch.mean_grade:.1f}", span))
    return tiles


def write_video_report(
    out: Path, score: VideoScore, frames: pd.DataFrame, parts: Sequence[Part] = ()
) -> None:
    """Pictures need the recording's `parts`, and show only the endoscope's picture."""
    rule = score.rule
    counted = ["", *map(percent, rule.share.of(score.counts))]
    needed = ["", *map(percent, rule.thresholds)]
    about = frames.filter(["model_id", "runtime", "precision"]).iloc[0]
    write_report(
        video_folder(out, score.video_id) / "report.html",
        "ucmayo",
        "video.html",
        title=score.video_id,
        subtitle="Mayo endoscopic subscore",
        synthetic=score.synthetic,
        tiles=_tiles(score),
        notes=score.warnings + ([] if rule.calibrated else [rule.describe()]),
        timeline=figure_uri(timeline_figure(score, frames)),
        grades=[
            [f"Mayo {g}", score.counts[g], percent(score.proportions[g]), counted[g], needed[g]]
            for g in GRADES
        ],
        rule=rule,
        galleries=_galleries(score, frames, parts) if parts else {},
        starts=[clock(start) for start in frames.groupby("part")["time_s"].min()] if parts else [],
        about=", ".join(filter(None, about)),
    )


def write_index(out: Path, scores: Sequence[VideoScore], failures: Mapping[str, str]) -> Path:
    """Write the list of videos. Return its name, or that of the only video's report."""
    pages = [video_folder(Path(), score.video_id) / "report.html" for score in scores]
    header, rows = scores_table(scores)
    write_report(
        out / "report.html",
        "ucmayo",
        "batch.html",
        title="Mayo scores",
        subtitle=scores[0].rule.describe(),
        synthetic=any(score.synthetic for score in scores),
        header=header,
        rows=[(quote(page.as_posix()), row) for page, row in zip(pages, rows, strict=True)],
        notes=[f"Not scored: {cause}" for cause in failures.values()],
    )
    return pages[0] if len(pages) == 1 and not failures else Path("report.html")
