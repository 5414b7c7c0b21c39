"""Reports on training: a run's page, a cross-validation's table and the size curve."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.geometry import CORNERS
from deep2.training.data.batches import Batches
from deep2.training.rounds import Frames, Round, Training
from deep2.training.validation import worst_frames
from endocore.account import LeftOut
from endocore.image.drawing import with_boxes
from endocore.image.view import Tally, View, view_of
from endocore.preprocess import Letterbox
from endocore.report import drawing, figure_uri, picture_uri, write_report
from endocore.report.history import history_figure
from endocore.video import Video

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAMPLES = 18
SAMPLED_VIDEOS = 12
WORST_FRAMES = 6
SIDE = 256

Gallery = list[tuple[str, str]]
ViewOf = Callable[[Video, int], View]


SHOWN = {
    "ap50": "AP50",
    "frame_specificity": "Frame specificity",
    "localised_sensitivity": "Polyps localised",
    "false_alarms_per_video": "False alarms per video",
}
NOTE = (
    "Each figure is followed by its 95% interval, by patient. With several seeds, the figure and "
    "the interval are means over the seeds, and ± is the standard deviation between seeds."
)


LINES = {"ap50": "AP50", "localised_sensitivity": "Localised sensitivity within the limits"}


def _outcome(done: Round) -> str:
    scores = pd.read_csv(done.folder / "metrics.csv", index_col="step")["val_ap50"].dropna()
    if done.card.step == 0:
        return (
            "kept the model that it began from, because training did not improve it: AP50 was "
            f"{scores[0]:.3f} before, and at best {scores.drop(0).max():.3f} after"
        )
    step = scores.idxmax() if done.card.step is None else done.card.step
    began = f" (it was {scores[0]:.3f} before training)" if 0 in scores else ""
    return f"kept the model of step {step:,}, with AP50 {scores.get(step, np.nan):.3f}{began}"


def describe_run(rounds: Sequence[Round]) -> dict[str, str]:
    card = rounds[-1].card
    names = ["Training", *(f"Mining round {number}" for number in range(1, len(rounds)))]
    return dict(zip(names, map(_outcome, rounds), strict=True)) | {
        "Validation AP50": f"{card.validation['ap50']:.3f}",
        "Operating point": str(card.operating_point or "none"),
    }


@dataclass(frozen=True)
class _Shown:
    """Stands in for the frame cache, whose rectangle can hold lettering or a view of the room."""

    video: Video
    letterbox: Letterbox

    def picture(self, frame: int) -> np.ndarray:
        return self.letterbox.picture(next(self.video.frames_at([frame])))


def _samples(run: Training, negatives: Frames, view_at: ViewOf) -> Gallery:
    videos = run.train.videos["video_id"].sample(frac=1, random_state=0)
    boxed = videos.isin(run.train.boxes["video_id"])
    chosen = [*videos[boxed][:SAMPLED_VIDEOS], *videos[~boxed][: SAMPLED_VIDEOS // 3]]
    settings = run.config.train.model_copy(update={"batch_size": SAMPLES})

    def shown(video_id: str) -> _Shown:
        video = run.train.open(video_id)
        return _Shown(video, view_at(video, run.config.model.size))

    batch = Batches(
        run.train.select(chosen),
        negatives,
        run.config.model_copy(update={"train": settings}),
        shown,
    )(np.random.default_rng(0))
    gallery = []
    for picture, truth in zip(batch["clips"][-1], batch["truth"][-SAMPLES:], strict=True):
        boxes = truth[truth[:, 4] >= 0]
        classes = ", ".join(run.config.model.classes[int(label)] for label in boxes[:, 4])
        gallery.append((picture_uri(with_boxes(picture, boxes[:, :4])), classes or "no polyp"))
    return gallery


def _frames(
    val: Dataset, worst: pd.DataFrame, label: str, view_at: ViewOf
) -> Iterator[tuple[str, str]]:
    for row in worst.itertuples():
        video = val.open(row.video_id)
        view = view_at(video, SIDE)
        boxes = view.from_source([getattr(row, corner) for corner in CORNERS])
        picture = with_boxes(view.apply(next(video.frames_at([row.frame]))), boxes, [label])
        place = row.video_id + ("" if video.still else f", frame {row.frame}")
        yield picture_uri(picture), f"{place}: {row.score:.2f}"


def write_training_report(
    path: Path,
    run: Training,
    rounds: Sequence[Round],
    boxes: pd.DataFrame,
    left_out: Sequence[LeftOut] = (),
    uncovered: bool = False,
) -> None:
    """Writes the run's page. `boxes` are the last round's, on the validation videos."""
    tallies = []

    def view_at(video: Video, side: int) -> View:
        view = view_of(video, side, uncovered=uncovered)
        tallies.append(view.tally)
        return view

    missed, false = worst_frames(run.val, boxes, WORST_FRAMES)
    facts = describe_run(rounds)
    write_report(
        path,
        "deep2",
        "training.html",
        title="Training run",
        subtitle=f"Videos and stills: {len(run.train.videos):,} to train, {len(run.val.videos):,} "
        "to validate",
        synthetic=rounds[-1].card.synthetic,
        facts=list(facts.items()),
        curves=[
            (figure_uri(history_figure(done.folder)), name)
            for done, name in zip(rounds, facts, strict=False)
        ],
        samples=_samples(run, rounds[-1].negatives, view_at),
        missed=list(_frames(run.val, missed, "true", view_at)),
        false_boxes=list(_frames(run.val, false, "false", view_at)),
        covered=str(sum(tallies, Tally())),
        uncovered=uncovered,
        analysed=f"{len(run.train.videos):,} videos and stills to train, and "
        f"{len(run.val.videos):,} to validate",
        given=f"{len(run.config.data.train)} sources to train, and {len(run.config.data.val)} to "
        "validate",
        left_out=left_out,
    )


def _cell(row: Mapping[str, Any], name: str) -> str:
    value, low, high, spread = (row[name + end] for end in ("", "_low", "_high", "_seed_sd"))
    if pd.isna(value):
        return "–"
    between_seeds = f" ± {spread:.3f}" * pd.notna(spread)
    return f"{value:.3f}{between_seeds}" + f" {low:.2f}–{high:.2f}" * pd.notna(low)


def cross_validation_table(table: pd.DataFrame) -> tuple[list[str], list[list[object]], str]:
    """The header, the rows and a note. Figures that no fold has are left out."""
    names = [name for name in SHOWN if table[name].notna().any()]
    rows = [
        [row["fold"], row["patients"], *(_cell(row, name) for name in names)]
        for row in table.to_dict("records")
    ]
    return ["Held out", "Patients", *map(SHOWN.__getitem__, names)], rows, NOTE


def size_curve_figure(curve: pd.DataFrame) -> "Figure":
    with drawing() as (figure, axes):
        for column, label in LINES.items():
            axes.plot(curve["patients"], curve[column].astype(float), marker="o", label=label)
        title = "Validation" + (" (synthetic)" if curve["synthetic"].any() else "")
        axes.set(xlabel="Training patients", ylim=(0, 1.02), title=title)
        axes.legend()
    return figure
