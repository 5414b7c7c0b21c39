"""`deep2 record`: a reader's answers on detection reports, as a row for each procedure.

An answers file names its findings by their key, so it fits no other video, model or threshold.
What nobody answered stays unknown: in the counts, in the times and in the dataset.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from deep2.data import Dataset
from deep2.data.box_origins import CONFIRMED, ORIGIN_COLUMN
from deep2.data.dataset import BOX_COLUMNS, POLYP_KEY, SPAN, VIDEO_COLUMNS
from deep2.data.exports import native
from deep2.data.proposals import as_annotations
from deep2.data.reading.draft import table_of
from deep2.detectors.procedure import VideoLayout
from deep2.detectors.stages import FIGURES, FINDING_BOXES, FINDINGS, LAYOUT, PROVENANCE
from deep2.geometry import CORNERS
from deep2.ranges import runs_of
from deep2.reports.tables import write_tables
from endocore.account import LeftOut, accounting, leave_out
from endocore.errors import InputError, some_of
from endocore.image.footage import OUTSIDE
from endocore.io.files import read_json, write_json
from endocore.io.outputs import writing_result
from endocore.io.tables import TableLike, is_no_value, is_table, read_table, table_name
from endocore.io.tables.paths import file_and_sheet
from endocore.procedures.store import JOINED, Entry, Store, read_entry
from endocore.report import notebook_table
from endocore.video.clock import mm_ss

POLYP, NOT_A_POLYP, UNANSWERED = "polyp", "not a polyp", "unanswered"
LANDMARKS = ("caecum", "end")
DATASET = "dataset"

_ANSWER_COLUMNS = dict.fromkeys(["video_id", "findings_key", "item", "answer"], str)
_TIMES = dict.fromkeys(["caecum_s", "end_s", "withdrawal_s"], float)


@dataclass(frozen=True)
class ProcedureRecords:
    """What a reader's answers come to. A figure that they leave open is missing, never 0.

    procedures: `procedures.csv`, a row for each video: `video_id`, `polyps` (once every finding is
        answered), `confirmed_polyps` (so far), `findings`, `rejected`, `unanswered`, `caecum_s`,
        `end_s`, `withdrawal_s`, and the part that was scored, `scored_from_s` to `scored_to_s`.
    findings: `answered_findings.csv`: `video_id`, `finding`, `first_s`, `last_s`, `answer`
        (`polyp`, `not a polyp` or `unanswered`) and `polyp_id`.
    dataset: the confirmed polyps with the detector's boxes. All other frames are ignored. None if
        no polyp was confirmed.
    """

    procedures: pd.DataFrame
    findings: pd.DataFrame
    dataset: Dataset | None
    notes: list[str]
    left_out: list[LeftOut]
    synthetic: bool

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints: `procedures`, `notes`, `left_out` and `synthetic`."""
        table = self.procedures.astype(object).where(self.procedures.notna(), None)
        return {
            "procedures": table.to_dict("records"),
            "notes": self.notes,
            "left_out": list(map(asdict, self.left_out)),
            "synthetic": self.synthetic,
        }

    def table(self) -> tuple[list[str], list[list[object]]]:
        """The header and rows that the command prints."""
        rows = [
            [row["video_id"], "–" if row["polyps"] is None else row["polyps"]]
            + [row["findings"], row["unanswered"]]
            + ["–" if row[name] is None else mm_ss(row[name]) for name in _TIMES]
            for row in self.summary["procedures"]
        ]
        return ["Video", "Polyps", "Findings", "Unanswered", "Caecum", "End", "Withdrawal"], rows

    def _repr_html_(self) -> str:
        return notebook_table("Procedures", *self.table(), self.notes, synthetic=self.synthetic)


@dataclass(frozen=True)
class _Detected:
    """What `detect` stored for one video."""

    entry: Entry
    folder: Path
    key: str
    layout: VideoLayout
    findings: pd.DataFrame
    synthetic: bool

    @property
    def video_id(self) -> str:
        return self.entry.video_id

    def second_of(self, frame: int | None) -> float:
        return np.nan if frame is None else self.layout.edges[frame - self.layout.first_frame]


@dataclass(frozen=True)
class _Answers:
    """polyps: each answered finding's polyp, or None if rejected. marks: each landmark's frame."""

    polyps: dict[int, int | None]
    marks: dict[str, int]


def _read_detected(entry: Entry, folder: Path) -> _Detected:
    hashes = entry.network.hashes | entry.replay.hashes
    stamps = entry.network.stamps | entry.replay.stamps
    needed = {n: hashes.get(n, "") for n in (LAYOUT, FINDINGS, FINDING_BOXES, FIGURES, PROVENANCE)}
    if not replace(entry.replay, hashes=needed, stamps=stamps).is_intact(folder):
        raise InputError(
            f"{folder}: its tables were edited or deleted, or were made by an earlier release. Run "
            "`deep2 detect` on the video again."
        )
    columns = {"video_id": str, "finding": int, "first_s": float, "last_s": float}
    return _Detected(
        entry,
        folder,
        read_json(folder / FIGURES)["findings_key"],
        TypeAdapter(VideoLayout).validate_json((folder / LAYOUT).read_bytes()),
        read_table(folder / FINDINGS, columns, own=True)[list(columns)],
        bool(read_json(folder / PROVENANCE)["synthetic"]),
    )


def _detected_in(folder: Path) -> list[_Detected]:
    """The videos that the folder's index lists, or its only one."""
    if lone := read_entry(folder):
        return [_read_detected(lone, folder)]
    store = Store(folder, ())
    joined = set(read_json(folder / JOINED)) if (folder / JOINED).is_file() else set()
    videos, others = [], []
    for entry in store.entries():
        if entry.failure or entry.row_key not in joined:
            others.append(entry.video_id)
        else:
            videos.append(_read_detected(entry, store.folder(entry.video_id)))
    if not videos:
        raise InputError(
            f"{folder}: holds no findings to answer. Name the --out folder of `deep2 detect`, and "
            "run that again if an earlier release made it."
        )
    leave_out("video", others, "not among the findings of index.html, which says why")
    return videos


def _answer_tables(answers: TableLike | Iterable[TableLike]) -> Iterator[TableLike]:
    for one in [answers] if isinstance(answers, str | Path | pd.DataFrame) else answers:
        if isinstance(one, pd.DataFrame) or not Path(one).is_dir():
            yield one
            continue
        inside = sorted(path for path in Path(one).iterdir() if not path.name.startswith("."))
        tables = [path for path in inside if path.is_file() and is_table(path)]
        if not tables:
            raise InputError(f"{one}: holds no table. Put the files that the reports saved there.")
        leave_out("file", [path.name for path in inside if path not in tables], "not a table")
        yield from tables


def _answered_video(name: str, video_id: str, key: str, videos: Sequence[_Detected]) -> _Detected:
    """The video whose findings have this key. It may have been renamed since."""
    alike = [video for video in videos if video.key == key]
    named = [video for video in alike if video.video_id == video_id]
    if len(fitting := named or alike) == 1:
        return fitting[0]
    if fitting:
        ids = some_of(video.video_id for video in fitting)
        raise InputError(
            f"{name}: these answers could belong to any of {ids}, which are copies of one video. "
            "Write one of them under `video_id`."
        )
    if any(video.video_id == video_id for video in videos):
        raise InputError(
            f"{name}: the findings of `{video_id}` have changed since these answers were saved, "
            "perhaps with the model, the threshold or the part that was scored. Run `deep2 detect` "
            "as it was run then, or answer the present report."
        )
    raise InputError(
        f"{name}: holds answers for `{video_id}`, which is not in this folder. Name the folder of "
        "the report that saved it, or leave the file out."
    )


def _number_after(word: str, text: str) -> int | None:
    found = re.fullmatch(rf"{word} ?#?([0-9]{{1,9}})", text)
    return int(found[1]) if found else None


def _parsed(name: str, rows: pd.DataFrame, video: _Detected) -> _Answers:
    items, texts = (
        rows[column].str.lower().str.split().str.join(" ") for column in ("item", "answer")
    )
    answers, part, place = _Answers({}, {}), video.layout.part, f"{name}: in `{video.video_id}`"
    numbers = {f"finding {number}": number for number in video.findings["finding"].tolist()}
    if len(odd := items[items.duplicated() | ~items.isin([*numbers, *LANDMARKS])]):
        raise InputError(
            f"{place}, {some_of(odd)} is repeated or unknown. Save the answers again, with one "
            "reader's in each file."
        )
    for item, text, is_blank in zip(items, texts, is_no_value(texts), strict=True):
        if is_blank:
            continue
        if item in LANDMARKS:
            if (frame := _number_after("frame", text)) is None or frame not in part:
                raise InputError(
                    f"{place}, the {item} is at `{text}`. Write a frame that was scored, from "
                    f"`frame {part[0]}` to `frame {part[-1]}`."
                )
            answers.marks[item] = frame
        elif (polyp := _number_after(POLYP, text)) is not None or text == NOT_A_POLYP:
            answers.polyps[numbers[item]] = polyp
        else:
            raise InputError(
                f"{place}, {item} has the answer `{text}`. Write `{NOT_A_POLYP}`, or its polyp's "
                "number, as in `polyp 1`."
            )
    if answers.marks.get("end", np.inf) <= answers.marks.get("caecum", -1):
        raise InputError(
            f"{place}, the end is not marked after the caecum. Mark both again, and save."
        )
    return answers


def _read_answers(
    tables: Sequence[TableLike], videos: Sequence[_Detected]
) -> tuple[dict[str, _Answers], list[str]]:
    """The answers by video id, and a note for each video that they name otherwise.

    Nothing shows which of two files is the one meant, so they must agree.
    """
    answers, sources, notes = dict[str, _Answers](), dict[str, str](), []
    for table in tables:
        name = table_name(table)
        rows = read_table(table, _ANSWER_COLUMNS, others=False, may_be_empty=["answer"])
        if rows.empty:
            raise InputError(f"{name}: has no rows. Save the answers again.")
        for (video_id, key), own in rows.groupby(["video_id", "findings_key"]):
            video = _answered_video(name, str(video_id), str(key), videos)
            parsed = _parsed(name, own, video)
            if answers.setdefault(video.video_id, parsed) != parsed:
                raise InputError(
                    f"{name}: the answers for `{video_id}` differ from {sources[video.video_id]}. "
                    "Give only the file that you mean, and count each reader's in turn."
                )
            sources[video.video_id] = f"those for `{video_id}` in {name}"
            if video_id != video.video_id:
                notes.append(
                    f"Answers for `{video_id}` count for `{video.video_id}`, the same video."
                )
    return answers, notes


def _procedure_row(video: _Detected, answers: _Answers | None) -> dict[str, Any]:
    polyps, marks = (list(answers.polyps.values()), answers.marks) if answers else ([], {})
    confirmed, unanswered = len(set(polyps) - {None}), len(video.findings) - len(polyps)
    caecum, end = (video.second_of(marks.get(name)) for name in LANDMARKS)
    return {
        "video_id": video.video_id,
        "polyps": confirmed if answers and not unanswered else None,
        "confirmed_polyps": confirmed if answers else None,
        "findings": len(video.findings),
        "rejected": polyps.count(None),
        "unanswered": unanswered,
        "caecum_s": caecum,
        "end_s": end,
        "withdrawal_s": end - caecum,
        "scored_from_s": video.layout.edges[0],
        "scored_to_s": video.layout.edges[-1],
    }


def _answered_findings(video: _Detected, answers: _Answers | None) -> pd.DataFrame:
    polyps, numbers = answers.polyps if answers else {}, video.findings["finding"]
    kinds = {n: NOT_A_POLYP if polyp is None else POLYP for n, polyp in polyps.items()}
    ids = {n: f"polyp-{polyp}" for n, polyp in polyps.items() if polyp is not None}
    return video.findings.assign(
        answer=pd.array([kinds.get(n, UNANSWERED) for n in numbers], str),
        polyp_id=pd.array([ids.get(n, "") for n in numbers], str),
    )


def _confirmed_boxes(video: _Detected, findings: pd.DataFrame) -> pd.DataFrame:
    """The boxes of confirmed findings, in the frames that can serve as truth."""
    columns = {"finding": int, "frame": int} | dict.fromkeys(CORNERS, float)
    boxes = read_table(video.folder / FINDING_BOXES, columns, own=True).merge(findings)
    times = np.array(video.layout.edges)[boxes["frame"].to_numpy(int) - video.layout.first_frame]
    is_outside = np.zeros(len(boxes), bool)
    for first, last, state in video.layout.stretches:
        is_outside |= (state == OUTSIDE) & (times >= first) & (times < last)
    kept = boxes[boxes["answer"] == POLYP]
    for doubtful, reason in [
        (is_outside, "they count as filmed outside the body"),
        (boxes["answer"] == UNANSWERED, "an unanswered finding there may be another polyp"),
    ]:
        drop = kept["frame"].isin(boxes["frame"][doubtful])
        count = kept["frame"][drop].nunique()
        leave_out("frame", [video.video_id], f"not in the dataset, since {reason}", count)
        kept = kept[~drop]
    return kept.assign(label=POLYP)


def _dataset(source: Path, videos: Sequence[_Detected], findings: pd.DataFrame) -> Dataset | None:
    """The confirmed polyps. Nobody said that any other frame is polyp-free, so all are ignored."""
    confirmed = set(findings["video_id"][findings["answer"] == POLYP])
    videos = [video for video in videos if video.video_id in confirmed]
    if not videos:
        return None
    rows = [
        (v.video_id, path, "", v.video_id, v.layout.fps, v.layout.frame_count, False)
        for v in videos
        for path in [str(v.entry.recording.paths[0]) if v.entry.recording.is_at_hand() else ""]
    ]
    unannotated = Dataset(
        source,
        pd.DataFrame(rows, columns=VIDEO_COLUMNS).astype({"fps": float}),
        table_of([], BOX_COLUMNS),
        table_of([], POLYP_KEY + SPAN),
        table_of([], ["video_id", *SPAN]),
        synthetic=any(video.synthetic for video in videos),
        sizes={video.video_id: video.layout.size for video in videos},
        without_patient=frozenset(confirmed),
    )
    own = [_confirmed_boxes(v, findings[findings["video_id"] == v.video_id]) for v in videos]
    boxes = as_annotations(pd.concat(own, ignore_index=True), unannotated).reset_index(drop=True)
    spans = [(*key, *run) for key, f in boxes.groupby(POLYP_KEY)["frame"] for run in runs_of(f)]
    ignored = []
    for video in videos:
        boxed = boxes["frame"][boxes["video_id"] == video.video_id]
        others = np.setdiff1d(np.arange(video.layout.frame_count), boxed)
        ignored += [(video.video_id, *run) for run in runs_of(others)]
    return replace(
        unannotated,
        boxes=boxes,
        polyps=table_of(spans, POLYP_KEY + SPAN).assign(**{ORIGIN_COLUMN: CONFIRMED}),
        ignore=table_of(ignored, ["video_id", *SPAN]),
    )


def _notes(videos: Sequence[_Detected], procedures: pd.DataFrame) -> list[str]:
    ids, has_file = procedures["video_id"], procedures["confirmed_polyps"].notna()
    is_part = np.array([len(video.layout.part) < video.layout.frame_count for video in videos])
    notes = {
        "No answers were given for {}.": ~has_file,
        "Some findings of {} are unanswered, so the polyps cannot be counted yet.": has_file
        & procedures["polyps"].isna(),
        "There is no withdrawal time for {}. Mark both the caecum and the end.": procedures[
            "caecum_s"
        ].isna()
        != procedures["end_s"].isna(),
        "Only a part of {} was scored, so polyps are counted in that part only.": has_file
        & is_part,
    }
    return [note.format(some_of(ids[about])) for note, about in notes.items() if about.any()]


def record_procedures(
    folder: str | Path,
    answers: TableLike | Iterable[TableLike],
    out: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
) -> ProcedureRecords:
    """Return each procedure's count of polyps and withdrawal time, from a reader's answers.

    folder: the `out` of `detect`.
    answers: the files that its reports saved, or a folder of them. Answers that were given for
        other findings, as at another threshold, are refused.
    out: a folder for the tables, and for the confirmed polyps as `dataset`.
    columns: our headings and those of the answers, as in `{"answer": "Verdict"}`.
    """
    with accounting(columns) as account:
        videos, tables = _detected_in(Path(folder)), list(_answer_tables(answers))
        given, renamed = _read_answers(tables, videos)
        pairs = [(video, given.get(video.video_id)) for video in videos]
        findings = pd.concat([_answered_findings(*pair) for pair in pairs], ignore_index=True)
        dataset = _dataset(Path(out or folder) / DATASET, videos, findings)
    procedures = pd.DataFrame([_procedure_row(*pair) for pair in pairs]).round(3)
    procedures = procedures.astype({"polyps": "Int64", "confirmed_polyps": "Int64"})
    synthetic = any(video.synthetic for video in videos)
    notes = renamed + _notes(videos, procedures)
    records = ProcedureRecords(procedures, findings, dataset, notes, account.left_out, synthetic)
    if out is not None:
        if read_entry(Path(out)) or (Path(out) / JOINED).exists():
            raise InputError(f"{out}: holds the results of `deep2 detect`. Choose another --out.")
        inputs = [file_and_sheet(t)[0] for t in tables if not isinstance(t, pd.DataFrame)]
        with writing_result(out, inputs=inputs) as staging:
            write_tables(
                staging, {"procedures": procedures, "answered_findings": findings}, synthetic
            )
            write_json(staging / "procedures.json", records.summary)
            if dataset:
                (staging / DATASET).mkdir()
                native.write_tables(dataset, dataset.source, staging / DATASET)
    return records
