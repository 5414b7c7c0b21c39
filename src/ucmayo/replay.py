"""Stored frame tables scored again, with the rule that belongs to them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from endocore.config import parse_settings
from endocore.errors import InputError, some_of
from endocore.io.tables import write_table
from endocore.models.folder import CARD_FILE
from ucmayo import frames as frame_tables
from ucmayo.model import DEFAULT_MODEL, Scorer, named_model, read_scorer
from ucmayo.output import claim_folder
from ucmayo.rule import PAPER_THRESHOLDS, ScoreRule, parse_thresholds
from ucmayo.scoring import VideoScore, score_table, score_video

logger = logging.getLogger(__name__)

Thresholds = str | Sequence[float] | None


@dataclass(frozen=True)
class Scores:
    videos: list[VideoScore]
    frames: pd.DataFrame
    rule: ScoreRule
    report: Path | None = None
    failures: dict[str, str] = field(default_factory=dict)  # the cause, by video id

    @property
    def table(self) -> pd.DataFrame:
        return score_table(self.videos)

    @property
    def synthetic(self) -> bool:
        return any(video.synthetic for video in self.videos)


def choose_rule(
    scorer: Scorer | None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
) -> ScoreRule:
    """The model's rule, else the paper's, with whatever the caller gives in its place."""
    rule = scorer.card.rule if scorer else ScoreRule()
    given = {"share": share, "min_informative_s": min_informative_s}
    values = rule.model_dump() | {name: value for name, value in given.items() if value is not None}
    if thresholds is not None:
        shares = parse_thresholds(thresholds) if isinstance(thresholds, str) else tuple(thresholds)
        values |= {
            "thresholds": shares,
            "origin": "paper" if shares == PAPER_THRESHOLDS else "given",
        }
    elif scorer and rule.calibrated and values["share"] != rule.share:
        raise InputError(
            f"{scorer.folder}: its thresholds were calibrated for the {rule.share} share. "
            f"Calibrate with --share {share}, or give --thresholds."
        )
    return parse_settings(ScoreRule, values, "The score rule")


def open_frames(path: str | Path, model: str | Path | None) -> tuple[pd.DataFrame, Scorer | None]:
    """A frame table and its model: `model`, else the usual one if that wrote the table."""
    frames = frame_tables.read_frames(path)
    writers = set(frames["model_id"]) - {""}
    if model:
        scorer = read_scorer(Path(model).expanduser())
        if others := writers - {scorer.card.model_id}:
            raise InputError(
                f"{path}: written by model {some_of(sorted(others))}, but {model} is "
                f"{scorer.card.model_id}. Score the videos again with it, or leave out --model."
            )
        return frames.assign(synthetic=frames["synthetic"] | scorer.card.synthetic), scorer
    usual = named_model(None) or DEFAULT_MODEL
    if writers and (usual / CARD_FILE).is_file():
        scorer = read_scorer(usual)
        if writers == {scorer.card.model_id}:
            return frames, scorer
    if writers:
        logger.warning(
            "%s: written by model %s, whose calibration is not used. Name it with --model.",
            path,
            some_of(sorted(writers)),
        )
    return frames, None


def score_all(frames: pd.DataFrame, rule: ScoreRule, scorer: Scorer | None) -> list[VideoScore]:
    return [
        score_video(rows, rule, scorer.seen_in(str(video_id)) if scorer else "")
        for video_id, rows in frames.groupby("video_id", sort=False)
    ]


def score_frames(
    frames: str | Path,
    *,
    model: str | Path | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    exclude: Sequence[str | Path] = (),
    out: str | Path | None = None,
) -> Scores:
    """Score a stored frame table. With `out`, write `scores.csv` and reports without pictures."""
    table, scorer = open_frames(frames, model)
    rule = choose_rule(scorer, thresholds, share, min_informative_s)
    table = frame_tables.exclude(
        table, frame_tables.read_exclusions(exclude, set(table["video_id"]))
    )
    videos = score_all(table, rule, scorer)
    if out is None:
        return Scores(videos, table, rule)
    from ucmayo.reports.score import write_index, write_video_report

    out = claim_folder(out, "score --frames", ["scores.csv"])
    write_table(out / "scores.csv", score_table(videos))
    for video, (_, rows) in zip(videos, table.groupby("video_id", sort=False), strict=True):
        write_video_report(out, video, rows)
    return Scores(videos, table, rule, write_index(out, videos, {}))
