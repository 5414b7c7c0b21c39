"""A scorer's folder: a card with the score rule, and a model folder for each network."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from endocore.errors import InputError
from endocore.io.files import key_of
from endocore.models.folder import CARD_FILE, read_card, write_card
from endocore.patients.seen import Seen
from endocore.video.recordings import recording_id
from ucmayo.models.cards import ClassifierCard, NetworkCard, ScorerCard, VideoCard
from ucmayo.models.function import Model, function_id, is_function_id
from ucmayo.rule import ScoreRule

CLASSES = {
    "informative": ("non-informative", "informative"),
    "mayo": ("Mayo 0", "Mayo 1", "Mayo 2", "Mayo 3"),
}
MODEL_VARIABLE = "UCMAYO_MODEL"
DEFAULT_RUN = Path("runs/ucmayo/scorer")
DEFAULT_MODEL = DEFAULT_RUN / "model"
VIDEO = "video"  # the network that learnt from video scores, in the place of `mayo`
STARTER = Path(__file__).parents[1] / "starter"
_TRAIN = "unpack LIMUC into data/limuc and run `ucmayo train --config no-gpu`"
HOW_TO_GRADE = (
    f"A Mayo score needs a trained grader, and this model has none. To train one, {_TRAIN}."
)
HOW_TO_TRAIN = f"Name a trained model with --model or {MODEL_VARIABLE}, or {_TRAIN}."


def telling_names(videos: Iterable[str | Path]) -> list[str]:
    """The files' names, but for those like `week0` that recur in each patient's folder."""
    counts = Counter(map(recording_id, set(map(Path, videos))))
    return sorted(name for name, count in counts.items() if count == 1)


@dataclass(frozen=True)
class StoredScorer:
    """What a model's cards say of it. No network is loaded."""

    folder: Path
    card: ScorerCard
    classifiers: dict[str, ClassifierCard]  # `informative`, and `mayo` if there is one
    video: VideoCard | None = None

    @property
    def has_function(self) -> bool:
        """Whether a user's function grades. `folder` is then the package's, and takes no rule."""
        return is_function_id(self.card.model_id)

    @property
    def has_rule(self) -> bool:
        """Whether a video's score follows from the shares of its frames' grades."""
        return self.has_function or "mayo" in self.classifiers

    @property
    def networks(self) -> dict[str, NetworkCard]:
        return {**self.classifiers} | ({VIDEO: self.video} if self.video else {})

    @property
    def examples(self) -> dict[str, tuple[int, ...]]:
        """For each item that it grades, how many training pictures or videos had each score."""
        mayo = self.classifiers.get("mayo")
        return {"mayo": mayo.pictures} if mayo else self.video.videos if self.video else {}

    @property
    def gives_mayo(self) -> bool:
        return "mayo" in self.video.scale.items if self.video else self.has_rule

    @cached_property
    def _seen(self) -> dict[str, Seen]:
        cards, own = self.networks.values(), self.card
        return {
            "training": Seen(*(c.trained_on + c.patients + c.signatures for c in cards)),
            "calibration": Seen(own.calibrated_on, own.patients, own.signatures),
        }

    def seen_in(self, video_id: str, patient_id: str = "", signatures: Sequence[str] = ()) -> str:
        """Where the model has met this video or its patient, as a `Match` labels it, or ""."""
        # A video that is scored as part of a folder has its subfolders before its name.
        names = {video_id, video_id.rpartition("/")[2]} - {""}
        match, use = max(
            (seen.match(signatures, patient_id, names), use) for use, seen in self._seen.items()
        )
        return match.label(use)


def _read_networks(folder: Path) -> dict[str, NetworkCard]:
    """The filter, and the network that follows it, if any."""
    cards: dict[str, NetworkCard] = {}
    for name in CLASSES:
        if name == "informative" or (folder / name).exists():
            cards[name] = card = read_card(folder / name, ClassifierCard)
            if card.classes != CLASSES[name]:
                raise InputError(
                    f"{folder / name}: not the `{name}` classifier. Restore the folder."
                )
    if (folder / VIDEO).exists():
        cards[VIDEO] = read_card(folder / VIDEO, VideoCard)
    return cards


def _model_id(cards: Mapping[str, NetworkCard]) -> str:
    # Led by a letter, so that no spreadsheet takes it for a number.
    return "m" + key_of([card.weights_sha256 for card in cards.values()])[:12]


def assemble(folder: Path, rule: ScoreRule | None = None) -> None:
    """Join the networks in `folder` as a scorer, keeping a calibration that still fits."""
    cards = _read_networks(folder)
    model_id = _model_id(cards)
    if not (folder / CARD_FILE).exists() or read_card(folder, ScorerCard).model_id != model_id:
        synthetic = any(card.synthetic for card in cards.values())
        card = ScorerCard(model_id=model_id, synthetic=synthetic, rule=rule or ScoreRule())
        write_card(folder, card)


def read_scorer(folder: Path) -> StoredScorer:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such model folder. {HOW_TO_TRAIN}")
    present = [name for name in CLASSES if (folder / name / CARD_FILE).is_file()]
    if len(present) == 1 and not (folder / CARD_FILE).exists():
        raise InputError(
            f"{folder}: has only the `{present[0]}` classifier. Finish the run with --resume, or "
            f"take it into a new run with {present[0]}.reuse={folder}."
        )
    card, networks = read_card(folder, ScorerCard), _read_networks(folder)
    if card.model_id != _model_id(networks):
        raise InputError(
            f"{folder}: a classifier was replaced or removed, so the thresholds no longer fit. To "
            "combine classifiers, name their model folders under `reuse` in a training config."
        )
    classifiers = {name: one for name, one in networks.items() if isinstance(one, ClassifierCard)}
    video = networks.get(VIDEO)
    return StoredScorer(folder, card, classifiers, video if isinstance(video, VideoCard) else None)


def named_model(model: str | Path | None) -> Path | None:
    """`--model`, else the environment's. `starter` is the filter in the package."""
    name = model or os.environ.get(MODEL_VARIABLE)
    if str(name) == STARTER.name:
        return STARTER
    return Path(name).expanduser() if name else None


def find_model(model: str | Path | None = None) -> Path:
    """The named model, else the one that the shipped configs train, else the filter alone."""
    if folder := named_model(model):
        return folder
    if not DEFAULT_MODEL.is_dir():
        return STARTER
    if read_scorer(DEFAULT_MODEL).card.synthetic:
        raise InputError(
            f"{DEFAULT_MODEL}: trained on synthetic pictures, so it is used only when named. "
            + HOW_TO_TRAIN
        )
    return DEFAULT_MODEL


def find_scorer(model: Model | None = None) -> StoredScorer:
    """The cards of any model. A function gets the package's filter, and is not run."""
    if model_id := function_id(model):
        return replace(read_scorer(STARTER), card=ScorerCard(model_id=model_id, rule=ScoreRule()))
    if not isinstance(model, str | Path | None):
        raise InputError(f"A {type(model).__name__} is no model. Give a path or a function.")
    return read_scorer(find_model(model))
