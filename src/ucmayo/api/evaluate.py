"""`evaluate` and `compare`: automatic scores held against readers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from endocore.errors import InputError
from endocore.io.files import write_json
from endocore.io.outputs import writing_result
from endocore.io.tables import write_table
from endocore.report import notebook_table
from ucmayo.evaluation.ablation import Ablation, ablate
from ucmayo.evaluation.readers import open_graded, pair_with_readers
from ucmayo.evaluation.validation import Validation, read_scores, validate
from ucmayo.reports.evaluation import (
    report_links,
    roc_figure,
    write_comparison_report,
    write_evaluation_report,
)
from ucmayo.reports.parts import agreement_table, comparison_table
from ucmayo.rule import Thresholds
from ucmayo.scoring.pooled import is_pooled
from ucmayo.scoring.replay import choose_rule, model_behind
from ucmayo.scoring.video_score import score_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Evaluation(Validation):
    """Automatic video scores held against readers'."""

    def figure(self) -> "Figure":
        """The ROC curves."""
        return roc_figure(self)

    def _repr_html_(self) -> str:
        table = agreement_table(self.agreements)
        return notebook_table("Agreement", *table, self.notes, synthetic=self.synthetic)


class Comparison(Ablation):
    """The agreement with readers under each way of choosing frames."""

    def _repr_html_(self) -> str:
        table = comparison_table(self.arms)
        return notebook_table("Ablations", *table, self.notes, synthetic=self.synthetic)


def evaluate(
    readers: str | Path,
    *,
    frames: str | Path | None = None,
    scores: str | Path | None = None,
    model: str | Path | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    out: str | Path | None = None,
) -> Evaluation:
    """Compare readers with a frame table's scores or with ready-made ones, as `ucmayo eval`."""
    if frames is not None and scores is None:
        replay = open_graded(frames, model)
        chosen = choose_rule(replay.scorer, thresholds, share, min_informative_s)
        table, scorer = score_table(replay.scores(chosen)), replay.scorer
        rule, automatic = None if is_pooled(replay.frames) else chosen, replay.frames
    elif frames is not None or scores is None:
        raise InputError("Give the automatic results with either --frames or --scores.")
    elif (thresholds, share, min_informative_s) != (None, None, None):
        raise InputError(f"{scores}: ready-made scores take no rule. Use --frames for that.")
    else:
        table, rule = read_scores(scores), None
        scorer, automatic = model_behind(table, scores, model), table
    paired = pair_with_readers(table, readers, scorer, automatic)
    evaluation = Evaluation(**vars(validate(paired, rule)))
    if out is not None:
        with writing_result(out, inputs=[readers, frames or "", scores or ""]) as staging:
            write_json(staging / "metrics.json", evaluation.summary)
            write_table(staging / "paired_scores.csv", evaluation.videos)
            write_table(staging / "disagreements.csv", evaluation.disagreements)
            links = report_links(Path(frames or scores or "").parent, Path(out), evaluation)
            write_evaluation_report(staging, evaluation, links)
    return evaluation


def compare(
    frames: str | Path,
    readers: str | Path,
    *,
    rates: Sequence[float] | None = None,
    model: str | Path | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    out: str | Path | None = None,
) -> Comparison:
    """Agreement without the informative filter and at lower sampling rates, as `ucmayo compare`."""
    replay = open_graded(frames, model)
    rule = choose_rule(replay.scorer, thresholds, share, min_informative_s)
    comparison = Comparison(**vars(ablate(replay, readers, rule, rates)))
    if out is not None:
        with writing_result(out, inputs=[frames, readers]) as staging:
            write_json(staging / "comparison.json", comparison.summary)
            write_comparison_report(staging, comparison)
    return comparison
