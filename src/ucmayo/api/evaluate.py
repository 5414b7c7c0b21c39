"""Automatic scores against readers: `ucmayo calibrate`, `eval` and `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endocore.account import accounting
from endocore.errors import InputError, some_of
from endocore.io.files import write_json
from endocore.io.outputs import keep_copy, writing_result
from endocore.io.tables import TableLike, table_name, write_table
from endocore.models.folder import CARD_FILE, write_card
from endocore.report import notebook_table
from ucmayo.data.readers import Reading
from ucmayo.data.scale import Scale
from ucmayo.evaluation.ablation import Ablation, ablate
from ucmayo.evaluation.calibration import METHODS, Fit, fit_thresholds
from ucmayo.evaluation.readers import choose_scale, open_graded, pair_with_readers, read_scores
from ucmayo.evaluation.validation import Validation, validate
from ucmayo.models.function import Model
from ucmayo.reports.agreement_tables import agreement_table, comparison_table, worth_sentences
from ucmayo.reports.calibration import flatness_figure, write_calibration_report
from ucmayo.reports.evaluation import (
    footage_links,
    roc_figure,
    write_comparison_report,
    write_evaluation_report,
)
from ucmayo.rule import PAPER_THRESHOLDS, ScoreRule, Share, Thresholds
from ucmayo.scoring.pooled import is_pooled
from ucmayo.scoring.replay import Replay, choose_rule
from ucmayo.scoring.video_score import score_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Calibration(Fit):
    """Fitted thresholds, and the agreement to expect of them on new videos."""

    stored_in: Path | None
    """The model folder that now holds them, if any."""
    replaced: ScoreRule | None
    """The model's earlier calibration."""
    earlier_card: Path | None
    """The file in which that is kept."""

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the keys of `rule`, `videos` (a count), `thresholds_by_share`,
        `equally_good`, `not_fitted`, `agreement`, `folds`, `notes`, `left_out`, `synthetic`,
        `stored_in`, `replaced` and `earlier_card`."""
        return super().summary | {
            "stored_in": self.stored_in,
            "replaced": self.replaced and self.replaced.model_dump(mode="json"),
            "earlier_card": self.earlier_card,
        }

    @property
    def outcome(self) -> list[str]:
        """The thresholds, and what became of them and of the earlier ones."""
        flags = f"--thresholds {','.join(map(str, self.rule.thresholds))} --share {self.rule.share}"
        kept = (
            f"Stored in {self.stored_in}." if self.stored_in else f"Not stored. Score with {flags}"
        )
        lines = [self.rule.explain(), kept]
        if self.replaced:
            lines.append(
                f"This replaced the thresholds {self.replaced.percents} (--share "
                f"{self.replaced.share}). They are kept in {self.earlier_card}; copy that over "
                f"{CARD_FILE} to restore them."
            )
        return lines

    def figure(self) -> "Figure":
        """How flat the optimum is."""
        return flatness_figure(self)

    def _repr_html_(self) -> str:
        table = agreement_table({METHODS[key]: one for key, one in self.agreement.items()})
        notes = self.notes + self.outcome
        return notebook_table("Calibration", *table, notes, synthetic=self.synthetic)


def _open_for_calibration(frames: TableLike, model: Model | None) -> Replay:
    replay, source = open_graded(frames, model), table_name(frames)
    if is_pooled(replay.frames):
        raise InputError(
            f"{source}: its model learnt from video scores, and has no thresholds to calibrate. "
            "Add these videos to its training, or measure it on them with `ucmayo eval`."
        )
    if len(writers := sorted(set(replay.frames["model_id"]) - {""})) > 1:
        raise InputError(f"{source}: mixes models {some_of(writers)}. Score the videos with one.")
    return replay


def calibrate(
    frames: TableLike,
    readers: TableLike,
    *,
    model: Model | None = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    folds: int = 5,
    seed: int = 0,
    store: bool = True,
    out: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> Calibration:
    """Fit thresholds on a 1% grid, and store them in the model that wrote the frame table.

    Every kind of share is cross-validated by patient, and the rule uses `share`. By default that
    is `sustained`, or `own` for a model that has the paper's rule. A function has no folder to
    store them in: pass them on as `thresholds` and `share`.
    """
    with accounting(columns) as account:
        replay = _open_for_calibration(frames, model)
        scorer = replay.scorer
        before = choose_rule(scorer)
        share = share or (Share.OWN if before.share is Share.OWN else Share.SUSTAINED)
        rule = choose_rule(scorer, PAPER_THRESHOLDS, share, min_informative_s)
        fit = replace(fit_thresholds(replay, readers, rule, folds, seed), left_out=account.left_out)
    if scorer and scorer.has_function:
        store = False
    elif scorer and fit.synthetic and not scorer.card.synthetic:
        store = False
        fit.notes.append("Thresholds from synthetic videos are never stored in a real model.")
    stored_in = scorer.folder if scorer and store else None
    if out is not None:
        with writing_result(out, inputs=[frames, readers]) as staging:
            write_json(staging / "calibration.json", fit.summary | {"stored_in": stored_in})
            write_table(staging / "cross_validation.csv", fit.videos)
            write_calibration_report(staging, fit)
    earlier_card = None
    if scorer and fit.card and store:
        if before.calibrated and fit.card != scorer.card:
            earlier_card = keep_copy(scorer.folder / CARD_FILE, "earlier")
        write_card(scorer.folder, fit.card)
    replaced = before if earlier_card else None
    return Calibration(
        **vars(fit), stored_in=stored_in, replaced=replaced, earlier_card=earlier_card
    )


class Evaluation(Validation):
    """Automatic video scores held against readers'."""

    def figure(self) -> "Figure":
        """The ROC curves."""
        return roc_figure(self)

    def _repr_html_(self) -> str:
        table = agreement_table(self.agreements)
        notes = worth_sentences(self) + self.notes + [f"Left out: {one}." for one in self.left_out]
        return notebook_table("Agreement", *table, notes, synthetic=self.synthetic)


class Comparison(Ablation):
    """The agreement with readers under each way of choosing frames."""

    def _repr_html_(self) -> str:
        table = comparison_table(self.arms)
        notes = self.notes + [f"Left out: {one}." for one in self.left_out]
        return notebook_table("Ablations", *table, notes, synthetic=self.synthetic)


def evaluate(
    readers: TableLike,
    *,
    frames: TableLike | None = None,
    scores: TableLike | None = None,
    model: Model | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    scale: Scale | str | Path | None = None,
    reading: str = "2+1",
    columns: Mapping[str, str] | None = None,
    out: str | Path | None = None,
) -> Evaluation:
    """Compare readers with a frame table's scores or with ready-made ones, as `ucmayo eval`.

    - `scale`: `mayo`, `uceis`, or a training config with a `videos.scale`.
    - `reading`: `2+1`, `adjudicator` or `median`, for a video with several reads.
    - `columns`: the tables' own heading for each of ours that they lack.
    """
    scale, rule = choose_scale(scale, model), None
    with accounting(columns) as account:
        if frames is not None and scores is None:
            replay = open_graded(frames, model, scale)
            chosen = choose_rule(replay.scorer, thresholds, share, min_informative_s)
            table, rule = (
                score_table(replay.scores(chosen)),
                None if is_pooled(replay.frames) else chosen,
            )
            scorer, automatic, origins = replay.scorer, replay.frames, replay.origins
        elif frames is not None or scores is None:
            raise InputError("Give the automatic results with either --frames or --scores.")
        elif (thresholds, share, min_informative_s) != (None, None, None):
            raise InputError(
                f"{table_name(scores)}: these scores are already final, so no thresholds can be "
                "applied to them. Use --frames for that."
            )
        else:
            ready = read_scores(scores, scale, model)
            table, scorer, automatic, origins = (
                ready.table,
                ready.scorer,
                ready.table,
                ready.origins,
            )
        paired = pair_with_readers(
            table, readers, scorer, automatic, origins, scale, Reading.named(reading)
        )
    evaluation = Evaluation(**vars(validate(paired, rule, account.left_out)))
    if out is not None:
        given = scores if frames is None else frames
        scored = Path(given).parent if isinstance(given, str | Path) else None
        with writing_result(out, inputs=[readers, "" if given is None else given]) as staging:
            write_json(staging / "metrics.json", evaluation.summary)
            write_table(staging / "paired_scores.csv", evaluation.videos)
            write_table(staging / "disagreements.csv", evaluation.disagreements)
            write_evaluation_report(
                staging, evaluation, footage_links(scored, Path(out), evaluation)
            )
    return evaluation


def compare(
    frames: TableLike,
    readers: TableLike,
    *,
    rates: Sequence[float] | None = None,
    model: Model | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    reading: str = "2+1",
    columns: Mapping[str, str] | None = None,
    out: str | Path | None = None,
) -> Comparison:
    """Agreement without the informative filter and at lower sampling rates, as `ucmayo compare`."""
    with accounting(columns) as account:
        replay = open_graded(frames, model)
        rule = choose_rule(replay.scorer, thresholds, share, min_informative_s)
        ablation = ablate(replay, readers, rule, rates, Reading.named(reading))
    comparison = Comparison(**vars(replace(ablation, left_out=account.left_out)))
    if out is not None:
        with writing_result(out, inputs=[frames, readers]) as staging:
            write_json(staging / "comparison.json", comparison.summary)
            write_comparison_report(staging, comparison)
    return comparison
