"""Thresholds fitted to readers' scores, and what to expect of them on new videos."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from endocore.account import LeftOut
from endocore.errors import InputError, some_of
from endocore.io.tables import TableLike, table_name
from endocore.patients import patient_folds
from endocore.patients.seen import content_keys, name_keys, patient_keys
from ucmayo.evaluation.agreement import DISAGREEMENT, Agreement, measure_agreement
from ucmayo.evaluation.readers import pair_with_readers
from ucmayo.models.cards import ScorerCard
from ucmayo.rule import GRADES, PAPER_THRESHOLDS, ScoreRule, Share, grade_reached
from ucmayo.scoring.replay import Replay
from ucmayo.scoring.video_score import score_table, stretches_of

PERCENT_GRID = np.arange(1, 101) / 100


METHODS = {
    "sustained": "Sustained share, cross-validated",
    "own": "Own share, cross-validated",
    "cumulative": "Cumulative share, cross-validated",
    "paper": "The paper's thresholds",
    "worst_frame": "Worst frame",
}


def _total_cost(passed: np.ndarray, cost: np.ndarray, steps: int) -> np.ndarray:
    """The sum over videos of `cost[video, score]`, for every triple of thresholds at once.

    `passed[video, g]` counts the grid values that the share of grade g + 1 reaches. A video scores
    a grade inside a box of the grid: below that count on the grade's axis, and at or above it on
    the axes of the worse grades. Running sums of a histogram add up all the boxes.
    """
    total = np.full((steps,) * 3, float(cost[:, 0].sum()))
    for grade in (1, 2, 3):
        corners = np.zeros((steps + 1,) * (4 - grade))
        np.add.at(corners, tuple(passed[:, grade - 1 :].T), cost[:, grade] - cost[:, 0])
        boxes = corners[::-1].cumsum(axis=0)[::-1][1:]
        for axis in range(1, corners.ndim):
            boxes = boxes.cumsum(axis=axis)
        total += boxes[(slice(steps),) * corners.ndim]
    return total


@dataclass(frozen=True)
class Search:
    """Every triple of thresholds, tried against the readers.

    Of equally good triples, the one nearest their geometric mean wins, and then the lowest, so the
    order of the videos never matters.
    """

    grid: np.ndarray
    """The values that each threshold may take."""
    kappas: np.ndarray
    """Quadratic kappa, indexed by the thresholds of grades 1, 2 and 3."""
    thresholds: tuple[float, float, float]
    ties: int
    """How many triples are equally good."""
    unfitted: tuple[int, ...]
    """Grades whose threshold the videos cannot settle. It stays the model's or the paper's unless
    readers gave that grade and a lower one, and as near to that as fits if no video then gets the
    grade."""

    @property
    def profiles(self) -> list[np.ndarray]:
        """For each grade, the best kappa that each value of its threshold allows."""
        return [self.kappas.max(axis=others) for others in ((1, 2), (0, 2), (0, 1))]


def _middle(triples: np.ndarray) -> np.ndarray:
    """The most central of equally good triples.

    The edge of a plateau would sit right on some video's share, and flip with the next one.
    """
    logs = np.log(triples)
    return triples[((logs - logs.mean(axis=0)) ** 2).sum(axis=1).round(9).argmin()]


def search_thresholds(
    shares: np.ndarray,
    readers: np.ndarray,
    grid: np.ndarray = PERCENT_GRID,
    earlier: Sequence[float] = (),
) -> Search:
    """Maximise quadratic kappa over `grid` cubed, given each video's shares of grades 1 to 3.

    Of equally good triples, the one nearest their geometric mean wins, and then the lowest. A
    threshold stays the `earlier` one unless readers gave both its grade and a lower one, and as
    near to it as fits if no video then gets that grade.
    """
    passed = np.searchsorted(grid, shares, side="right")
    cost = DISAGREEMENT["quadratic"][readers]
    observed = _total_cost(passed, cost, len(grid))
    by_chance = _total_cost(passed, np.broadcast_to(cost.sum(axis=0), cost.shape), len(grid))
    # Both are sums of whole numbers, so equal kappas compare equal.
    kappas = 1 - len(readers) * observed / np.maximum(by_chance, 1)
    given = dict(zip(GRADES[1:], earlier, strict=False))
    held = {g: value for g, value in given.items() if g not in readers or readers.min() >= g}
    allowed = [
        [abs(grid - held[g]).argmin()] if g in held else range(len(grid)) for g in GRADES[1:]
    ]
    within = kappas[np.ix_(*allowed)]
    places = np.nonzero(within == within.max())
    best = np.column_stack([grid[axis][at] for axis, at in zip(allowed, places, strict=True)])
    scores = grade_reached(shares, _middle(best).tolist())
    unfitted, ties = tuple(g for g in given if g in held or g not in scores), len(best)
    for grade in unfitted:
        distance = abs(best[:, grade - 1] - given[grade])
        best = best[distance == distance.min()]
    return Search(grid, kappas, tuple(_middle(best).tolist()), ties, unfitted)


@dataclass(frozen=True)
class Fit:
    rule: ScoreRule
    """With the thresholds that were fitted on all the videos."""
    agreement: dict[str, Agreement]
    """With the readers: `sustained`, `cumulative` and `own` are cross-validated, `paper` has the
    paper's thresholds, and `worst_frame` takes each video's highest grade."""
    searches: dict[Share, Search]
    """The search for each kind of share."""
    folds: pd.DataFrame
    """The thresholds that each fold chose."""
    videos: pd.DataFrame
    """Each video's fold and its score by each method, as in `cross_validation.csv`."""
    notes: list[str]
    """What qualifies the figures."""
    left_out: list[LeftOut]
    """The videos, and the parts of the tables, that were not used."""
    synthetic: bool
    """Whether any of it rests on generated pictures."""
    card: ScorerCard | None
    """The model's card, with these thresholds."""

    @property
    def summary(self) -> dict[str, Any]:
        return self.rule.model_dump(mode="json") | {
            "videos": len(self.videos),
            "thresholds_by_share": {share: one.thresholds for share, one in self.searches.items()},
            "equally_good": self.searches[self.rule.share].ties,
            "not_fitted": self.searches[self.rule.share].unfitted,
            "agreement": {name: one.summary for name, one in self.agreement.items()},
            "folds": self.folds.to_dict("records"),
            "notes": self.notes,
            "left_out": list(map(asdict, self.left_out)),
            "synthetic": self.synthetic,
        }


def _check_enough(videos: pd.DataFrame, folds: int, source: str) -> None:
    patients = videos["patient_id"].nunique()
    if not 2 <= folds <= patients:
        raise InputError(
            f"{source}: {patients} patients with a gradable video cannot make {folds} folds. Give "
            "--folds a number from 2 to the number of patients, or add videos."
        )
    if videos["reader"].nunique() < 2:
        raise InputError(f"{source}: every video has the same score. Add videos of other grades.")


def _cross_validate(
    shares: Mapping[Share, np.ndarray],
    truth: np.ndarray,
    fold_of: np.ndarray,
    earlier: Mapping[Share, Sequence[float]],
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Each video's score by thresholds from the other folds, and those thresholds."""
    scores, rows = {share.value: np.zeros_like(truth) for share in Share}, []
    for share in Share:
        for fold in np.unique(fold_of):
            held = fold_of == fold
            search = search_thresholds(shares[share][~held], truth[~held], earlier=earlier[share])
            thresholds = search.thresholds
            scores[share][held] = grade_reached(shares[share][held], thresholds)
            rows.append([share.value, fold, *thresholds])
    return scores, pd.DataFrame(rows, columns=["share", "fold", "mayo_1", "mayo_2", "mayo_3"])


def _cautions(truth: np.ndarray, search: Search) -> list[str]:
    notes = [
        f"These videos cannot settle the threshold for Mayo {grade}, so it is not fitted: "
        f"{search.thresholds[grade - 1]:.0%} is the earlier or default threshold, or the nearest "
        f"one that these videos allow. To fit it, add videos of Mayo {grade} and milder ones."
        for grade in search.unfitted
    ]
    if rare := [grade for grade in GRADES if 0 < (truth == grade).sum() < 3]:
        notes.append(
            f"Fewer than 3 videos are Mayo {some_of(rare)}, so the thresholds around there are "
            "uncertain."
        )
    return notes


def _calibrated(
    card: ScorerCard, rule: ScoreRule, used: dict[str, Sequence[str]], inherits: bool
) -> ScorerCard:
    """A threshold that is inherited still rests on the earlier videos and patients."""
    known = {
        name: tuple(sorted({*values, *(getattr(card, name) if inherits else ())}))
        for name, values in used.items()
    }
    # A minimum lowered for this study must not make later videos gradable.
    rule = rule.model_copy(update={"min_informative_s": card.rule.min_informative_s})
    return card.model_copy(update=known | {"rule": rule})


def fit_thresholds(
    replay: Replay, readers: TableLike, rule: ScoreRule, folds: int, seed: int
) -> Fit:
    """All kinds of share are cross-validated by patient; `rule` says which one is kept."""
    scores, card = replay.scores(rule), replay.scorer.card if replay.scorer else None
    paired = pair_with_readers(
        score_table(scores), readers, replay.scorer, replay.frames, replay.origins
    )
    videos = paired.videos
    _check_enough(videos, folds, table_name(readers))
    counts_of = {score.video_id: score.counts for score in scores}
    counts = np.array([counts_of[name] for name in videos["video_id"]])
    rows_of = replay.frames.groupby("video_id")
    worst = [
        stretches_of(rows_of.get_group(name), rule, Share.SUSTAINED) for name in videos["video_id"]
    ]
    shares = {share: share.of(counts) for share in Share}
    shares[Share.SUSTAINED] = np.array([one.shares(Share.SUSTAINED) for one in worst])
    truth, patients = videos["reader"].to_numpy(), videos["patient_id"].to_numpy()

    fold_of = patient_folds(truth, patients, folds, seed) + 1
    papers = dict.fromkeys(Share, PAPER_THRESHOLDS)
    earlier = papers | ({card.rule.share: card.rule.thresholds} if card else {})
    # A fold must not inherit a threshold that an earlier calibration fitted on its own videos.
    is_met = (videos["seen_in"] != "").any()
    held_out, by_fold = _cross_validate(shares, truth, fold_of, papers if is_met else earlier)
    held_out["paper"] = ScoreRule(share=Share.OWN).score(counts)
    held_out["worst_frame"] = ((counts > 0) * GRADES).max(axis=1)
    searches = {one: search_thresholds(shares[one], truth, earlier=earlier[one]) for one in Share}
    search = searches[rule.share]
    rule = rule.model_copy(update={"thresholds": search.thresholds, "origin": "calibration"})
    if card:
        used: dict[str, Sequence[str]] = {
            "calibrated_on": name_keys(videos["video_id"]),
            "patients": patient_keys(paired.patients),
            "signatures": content_keys(
                text for name in videos["video_id"] for text in replay.signatures(name)
            ),
        }
        card = _calibrated(
            card, rule, used, bool(search.unfitted) and card.rule.share == rule.share
        )
    return Fit(
        rule=rule,
        agreement={name: measure_agreement(truth, one, patients) for name, one in held_out.items()},
        searches=searches,
        folds=by_fold,
        videos=videos[["video_id", "patient_id", "reader"]].assign(fold=fold_of, **held_out),
        notes=paired.notes + _cautions(truth, search) + paired.unfair_notes(["training"]),
        left_out=[],
        synthetic=bool(videos["synthetic"].any()),
        card=card,
    )
