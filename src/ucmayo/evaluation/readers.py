"""Automatic video scores, read from their tables and paired with readers' scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from endocore.account import leave_out
from endocore.errors import InputError, some_of
from endocore.io.tables import TableLike, table_name
from endocore.patients import check_patient_column, known_patients, look_alike_ids
from endocore.patients.copies import same_recordings
from endocore.patients.seen import Match
from endocore.procedures.recording import unknown_ids
from ucmayo.data.extent import MEASURES
from ucmayo.data.origins import Origins, read_origins
from ucmayo.data.readers import Reading, Reads, read_reads
from ucmayo.data.scale import MAYO, Scale, find_scale
from ucmayo.models.function import Model
from ucmayo.models.scorer import StoredScorer, find_scorer
from ucmayo.scoring.replay import Replay, model_behind, open_frames
from ucmayo.scoring.video_score import SHARE_COLUMNS, score_table

_EVIDENCE = (*SHARE_COLUMNS, "severity", "level", "worst_minute_start_s", "worst_minute_severity")
_ABOUT = {"synthetic": False} | dict.fromkeys(["seen_in", "model_id", "patient_id", "rule"], "")


def choose_scale(given: Scale | str | Path | None, model: Model | None) -> Scale:
    """Returns the `given` scale, else that of a named model which gives no Mayo, else Mayo."""
    if given is not None:
        return find_scale(given)
    scorer = find_scorer(model) if model else None
    return scorer.video.scale if scorer and scorer.video and not scorer.gives_mayo else MAYO


def open_graded(frames: TableLike, model: Model | None, scale: Scale = MAYO) -> Replay:
    """Returns a frame table whose videos can be held against readers' scores on `scale`."""
    replay = open_frames(frames, model)
    if scale == MAYO and replay.frames["ungraded"].any():
        raise InputError(
            f"{table_name(frames)}: holds no Mayo grades, as its model gives none. Score the "
            "videos with a model that does, or name its --scale in `ucmayo eval`."
        )
    return replay


def _refuse_stale(table: pd.DataFrame, source: str, scorer: StoredScorer) -> None:
    """Refuses scores by thresholds that the model has since replaced. Given ones are the user's."""
    rule, origins = scorer.card.rule, table.get("thresholds_from", pd.Series("", table.index))
    is_stale = origins.isin(["paper", "calibration"]) & (table["rule"] != rule.describe())
    if "calibrated" in table:  # all that older tables say of their rule
        is_stale |= (origins == "") & table["calibrated"].eq(False).fillna(False)
    if rule.calibrated and is_stale.any():
        raise InputError(
            f"{source}: was made with other thresholds than {scorer.folder} has now. Apply the "
            f"model's with `ucmayo score --frames FRAMES --model {scorer.folder} --out FOLDER`, "
            "which reuses the frames' grades, and give that folder's scores.csv."
        )


@dataclass(frozen=True)
class ReadyScores:
    """A table of automatic video scores, with what is known of its model and its videos."""

    table: pd.DataFrame
    scorer: StoredScorer | None
    origins: Origins


def read_scores(scores: TableLike, scale: Scale, model: Model | None) -> ReadyScores:
    """Returns a `scores.csv`, or a user's own table of `video_id` and the scale's scores."""
    # The rest of what `score` writes, now or in an earlier release, is not the user's to hear of.
    written = [name for name in ["state", *score_table([]), *MEASURES] if name != "video_id"]
    optional: dict[str, type] = dict.fromkeys([n for n in written if n not in scale.tops], str)
    optional |= dict.fromkeys(_EVIDENCE, float) | {"calibrated": bool}
    optional |= {name: type(default) for name, default in _ABOUT.items()}
    videos, reads = read_reads(scores, scale, optional=optional)
    table = videos.reindex(columns=["video_id", *_EVIDENCE, *_ABOUT]).astype(
        dict.fromkeys(_ABOUT, object)
    )
    table = table.fillna(_ABOUT)
    table.insert(1, scale.total, reads.settled[scale.total])
    source = table_name(scores)
    if scorer := model_behind(table, source, model):
        _refuse_stale(videos.assign(rule=table["rule"]), source, scorer)
    is_file = not isinstance(scores, pd.DataFrame)
    origins = read_origins(Path(source).parent / "frames.csv") if is_file else {}
    return ReadyScores(table.reset_index(drop=True), scorer, origins)


def check_copies(source: str, origins: Origins, video_ids: Iterable[str]) -> list[str]:
    """Refuses one file under two ids, and returns a note on ids whose footage only looks the same.

    Such a video would count twice, or stand for another visit.
    """
    files = {name: origins.get(name, ()) for name in video_ids}
    first_with: dict[str, str] = {}
    for name, own in files.items():
        for origin in own:
            if (other := first_with.setdefault(origin.fingerprint, name)) != name:
                raise InputError(
                    f"{source}: lists {other} and {name}, which are copies of one file. Find the "
                    "right video, or take one of the two ids out of the table."
                )
    twins = same_recordings({name: [one.signature for one in own] for name, own in files.items()})
    pairs = [f"{one} and {other}" for one in twins for other in twins[one] if one < other]
    note = (
        f"These seem to be one recording, trimmed or encoded again: {some_of(pairs)}. Watch them."
    )
    return [note] if pairs else []


def surest(labels: Iterable[str]) -> str:
    """Returns the `seen_in` with the surest match. Training is the worse use, and sorts last."""
    return max(labels, key=lambda label: (Match.of(label), label))


def with_seen_in(
    videos: pd.DataFrame, scorer: StoredScorer | None, origins: Origins
) -> pd.DataFrame:
    """Returns the videos with `seen_in` raised where the model has met their `patient_id`."""
    if not scorer:
        return videos
    labels = []
    for name, patient, known in videos[["video_id", "patient_id", "seen_in"]].to_numpy():
        met = scorer.seen_in(name, patient)
        # A video with origins was compared by its content when it was scored.
        labels.append(
            known if name in origins and Match.of(met) < Match.PATIENT_ID else surest([known, met])
        )
    return videos.assign(seen_in=labels)


@dataclass(frozen=True)
class Paired:
    """Videos with both scores: the automatic columns, `patient_id`, and the settled `reader`."""

    videos: pd.DataFrame
    scale: Scale
    reads: Reads
    read_and_run: pd.DataFrame  # also those that the model or the readers found ungradable
    given: int  # the videos that either table lists
    without_patient: int
    copy_notes: list[str]
    patients: list[str]  # the ids that either table gives for `videos`

    @property
    def notes(self) -> list[str]:
        unknown = (
            f"The tables give no `patient_id` for {self.without_patient} of the videos, so each "
            "counts as a patient. If some are from the same patient, the intervals are too narrow."
        )
        return self.copy_notes + self.reads.notes + [unknown] * bool(self.without_patient)

    def unfair_notes(self, uses: Sequence[str] = ("training", "calibration")) -> list[str]:
        causes = {
            Match.CONTENT: "were used in {}: the agreement is optimistic.",
            Match.PATIENT_ID: "have the id of a patient who was used in {}. If it is the same "
            "patient, the agreement is optimistic.",
            Match.NAME: "have the name of a video that was used in {}. If it is the same video, "
            "the agreement is optimistic.",
        }
        return [
            f"{count} of these videos {cause.format(use)}"
            for use in uses
            for match, cause in causes.items()
            if (count := (self.videos["seen_in"] == match.label(use)).sum())
        ]


def _patients(readers: pd.DataFrame, automatic: pd.DataFrame, source: str) -> pd.Series:
    """Returns the patient of each of the readers' videos, from whichever table gives one."""
    source, columns = f"{source} and the automatic results", ["video_id", "patient_id"]
    if (readers["patient_id"] == "").any():
        check_patient_column(automatic, "The table of automatic results")
    stated = pd.concat([readers[columns], automatic.reindex(columns=columns).dropna()])
    stated = stated[stated["video_id"].isin(readers["video_id"])].drop_duplicates()
    stated = stated[known_patients(stated["patient_id"])[0] != ""]
    if len(torn := stated["video_id"][stated["video_id"].duplicated()].unique()):
        raise InputError(
            f"{source}: more than one `patient_id` for {some_of(torn)}. Give each video the same "
            "one throughout, or keep the column in one table only."
        )
    for fault in look_alike_ids(source, stated["patient_id"]):
        raise InputError(fault)
    patient_of = dict(stated.to_numpy().tolist())
    return readers["video_id"].map(lambda name: patient_of.get(name, ""))


def pair_with_readers(
    scores: pd.DataFrame,
    table: TableLike,
    scorer: StoredScorer | None,
    automatic: pd.DataFrame,
    origins: Origins | None = None,
    scale: Scale = MAYO,
    reading: Reading = Reading.TWO_PLUS_ONE,
) -> Paired:
    """Returns the videos that both `scores` and the readers' `table` score, and lists the others.

    `automatic` is the user's table that `scores` came from, which may name patients too.
    """
    source, (listed, reads) = table_name(table), read_reads(table, scale, reading)
    if not listed["video_id"].isin(scores["video_id"]).any():
        raise InputError(
            f"{source}: none of its videos ({some_of(listed['video_id'], 3)}) is among those "
            f"scored ({some_of(scores['video_id'], 3)}). Write each `video_id` the same way in "
            "both."
        )
    if scale.total not in scores:
        raise InputError(f"The model gives no `{scale.total}` score. Name its own --scale.")
    unknown_ids(source, listed["video_id"], scores["video_id"])
    if "synthetic" in listed and listed["synthetic"].any():
        scores = scores.assign(synthetic=True)
    readers = pd.DataFrame(
        {
            "video_id": listed["video_id"],
            "reader": reads.settled[scale.total],
            "second_reader": reads.settled["second_reader"],
            "patient_id": _patients(listed, automatic, source),
            "first_reader": reads.settled["first_reader"],
        }
    )
    scores = scores.drop(columns="patient_id", errors="ignore")
    both = scores.merge(readers, on="video_id", how="outer", indicator="side")
    side, is_read, is_graded = both.pop("side"), both["reader"].notna(), both[scale.total].notna()
    for reason, rows in {
        "no automatic result": side == "right_only",
        "no reader's score": (side != "right_only") & ~is_read,
        "ungradable for the model": (side == "both") & is_read & ~is_graded,
    }.items():
        leave_out("video", both["video_id"][rows], reason)
    usable = with_seen_in(both[is_read & is_graded], scorer, origins or {})
    if usable.empty:
        raise InputError(
            f"{source}: none of its scored videos is gradable. Check the informative share with "
            "`ucmayo score`, or lower --min-informative."
        )

    def with_own_patient(videos: pd.DataFrame) -> pd.DataFrame:
        # A video without a patient must not fall in with a patient who happens to have its name.
        patients = videos["patient_id"]
        return videos.assign(
            patient_id=patients.mask(patients == "", "video " + videos["video_id"])
        )

    return Paired(
        videos=with_own_patient(usable)
        .astype({scale.total: int, "reader": int})
        .reset_index(drop=True),
        scale=scale,
        reads=reads,
        read_and_run=with_own_patient(both[side == "both"]),
        given=len(both),
        copy_notes=check_copies(source, origins or {}, usable["video_id"]),
        without_patient=int((usable["patient_id"] == "").sum()),
        patients=sorted(set(usable["patient_id"]) - {""}),
    )
