"""A page for each of a trial's patients, with each bowel segment at each visit side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from endocore.errors import InputError
from endocore.image.view import Tally, view_of
from endocore.io.files import safe_name
from endocore.progress import progress
from endocore.report import picture_uri, write_report
from endocore.video import open_video
from endocore.video.clock import to_the_tenth
from ucmayo.data.extent import MEASURES
from ucmayo.data.origins import Origin, Origins
from ucmayo.scoring.video_score import informative_rows
from ucmayo.trial.analysis import Analysis
from ucmayo.trial.names import spelling_key
from ucmayo.trial.visits import FAILURE

_PICTURES_A_SEGMENT = 2
_SIDE = 256


@dataclass
class SegmentPictures:
    """One video's pictures by segment, as (data URI, time), or the `reason` why it has none."""

    by_segment: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    reason: str = ""


def _evenly(rows: pd.DataFrame) -> pd.DataFrame:
    """Returns the middle row of each equal share. None is chosen for how it looks."""
    shares = range(1, 2 * _PICTURES_A_SEGMENT, 2)
    return rows.iloc[sorted({n * len(rows) // (2 * _PICTURES_A_SEGMENT) for n in shares})]


def _pictures(frames: pd.DataFrame, files: Sequence[Origin], uncovered: bool) -> SegmentPictures:
    informative, found = informative_rows(frames), SegmentPictures()
    groups = informative[informative["segment"] != ""].groupby("segment")
    chosen = pd.concat([informative[:0], *(_evenly(rows) for _, rows in groups)])
    for part, rows in chosen.sort_values("frame").groupby("part"):
        origin = files[int(str(part))]
        try:
            video = open_video(origin.path, origin.fps).with_crop(origin.crop or None)
        except InputError:
            return SegmentPictures(
                reason="No pictures: the video is no longer where it was scored."
            )
        if video.fingerprint() != origin.fingerprint:
            return SegmentPictures(reason="No pictures: the video has changed since it was scored.")
        view = view_of(video, _SIDE, uncovered=uncovered)
        decoded = video.frames_at(rows["frame"].tolist())
        for frame, name, time_s in zip(decoded, rows["segment"], rows["time_s"], strict=True):
            picture = picture_uri(view.picture(frame)), to_the_tenth(time_s)
            found.by_segment.setdefault(spelling_key(name), []).append(picture)
        found.tally += view.tally
    return found


def _number(value: Any) -> str:
    return "" if pd.isna(value) else f"{round(value, 1):g}"


def _summary(trial: Analysis, visits: pd.DataFrame) -> list[list[str]]:
    """Returns a row for each measure. A later visit shows the baseline of its matched segments."""

    def cell(visit: dict[Any, Any], name: str) -> str:
        value, before = _number(visit[name]), _number(visit[f"baseline_{name}"])
        is_change = value and before and visit["visit"] != trial.baseline and not visit[FAILURE]
        return f"{value}, from {before}" if is_change else value or "n/a"

    names = {trial.plan.scale.total: f"{trial.plan.scale.label} score"}
    names |= {name: words.capitalize() for name, words in MEASURES.items()}
    records = visits.to_dict("records")
    return [[words, *(cell(one, name) for one in records)] for name, words in names.items()]


def _segment_rows(
    trial: Analysis, segments: pd.DataFrame, shown: dict[str, SegmentPictures]
) -> list[tuple[str, list[dict[str, Any]]]]:
    """Returns each segment with a cell for each visit of `shown`."""
    scale = trial.plan.scale

    def cell(own: pd.DataFrame, name: str, visit: str) -> dict[str, Any]:
        for row in own[own["visit"] == visit].to_dict("records"):
            score, severity = row[scale.total], row.get("severity")
            words = "Ungradable" if pd.isna(score) else f"{scale.label} {score}"
            detail = "" if pd.isna(score) or pd.isna(severity) else f"severity {severity:.2f}"
            pictures = shown[visit].by_segment.get(spelling_key(name), [])
            return {"score": words, "detail": detail, "pictures": pictures}
        return {"score": "", "detail": "Not scored", "pictures": []}

    return [
        (str(name), [cell(own, str(name), visit) for visit in shown])
        for name, own in segments.groupby("segment", sort=False)
    ]


def write_patient_pages(
    out: Path,
    trial: Analysis,
    segments: pd.DataFrame,
    frames: pd.DataFrame | None,
    origins: Origins,
    uncovered: bool,
) -> None:
    """Writes `patients/report.html`, which lists a page for each patient who has segments.

    Pictures need the `frames` that were scored, and the `origins` of their videos.
    """
    is_usable = frames is not None and {"segment", "part", "frame"} <= set(frames)
    frames_of = dict(iter(frames.groupby("video_id"))) if frames is not None and is_usable else {}
    patients = trial.visits[trial.visits["patient_id"].isin(segments["patient_id"])]
    groups, listed = patients.groupby("patient_id", sort=False), []
    for patient, visits in progress(groups, "Patients' pages", groups.ngroups):
        shown = {
            visit: _pictures(frames_of[name], origins[name], uncovered)
            if name in frames_of and name in origins
            else SegmentPictures()
            for visit, name in zip(visits["visit"], visits["video_id"], strict=True)
        }
        page, arm = Path(safe_name(str(patient))) / "report.html", visits["arm"].iloc[0]
        tally = sum((one.tally for one in shown.values()), Tally())
        failed = visits["visit"][visits[FAILURE]][:1]
        write_report(
            out / "patients" / page,
            "ucmayo",
            "patient.html",
            title=f"Patient {patient}",
            subtitle=f"Arm: {arm}.",
            synthetic=trial.synthetic,
            uncovered=uncovered and bool(tally.pictures),
            visits=list(shown),
            summary=_summary(trial, visits),
            segments=_segment_rows(trial, segments[segments["patient_id"] == patient], shown),
            notes=[f"Treatment had failed by {visit}." for visit in failed]
            + [f"{visit}. {one.reason}" for visit, one in shown.items() if one.reason],
            covering=str(tally) if tally.pictures else "",
        )
        listed.append(
            (quote(page.as_posix()), [patient, arm, *map(_number, visits["segment_sum"])])
        )
    write_report(
        out / "patients" / "report.html",
        "ucmayo",
        "patients.html",
        title="Patients",
        subtitle="The sum of the segments' scores at each visit. Only segments that were also "
        "scored at baseline count.",
        synthetic=trial.synthetic,
        header=["Patient", "Arm", *trial.visits["visit"].cat.categories],
        rows=listed,
    )
