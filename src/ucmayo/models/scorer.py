"""A scorer's folder: a card with the score rule, and a model folder for each classifier."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, PositiveFloat

from endocore.errors import InputError
from endocore.io.files import key_of
from endocore.io.tables import clean_text
from endocore.models.folder import CARD_FILE, ModelCard, read_card, write_card
from endocore.patients import hashed_patients
from endocore.patients.copies import among
from ucmayo.rule import ScoreRule, Share

CLASSES = {
    "informative": ("non-informative", "informative"),
    "mayo": ("Mayo 0", "Mayo 1", "Mayo 2", "Mayo 3"),
}
MODEL_VARIABLE = "UCMAYO_MODEL"
DEFAULT_RUN = Path("runs/ucmayo/scorer")
DEFAULT_MODEL = DEFAULT_RUN / "model"
HOW_TO_TRAIN = (
    "No weights ship with ucmayo. Unpack LIMUC into data/limuc and run\n"
    "  ucmayo init\n"
    "  ucmayo train --config configs/ucmayo/recommended.yaml\n"
    f"or name a trained model with --model or {MODEL_VARIABLE}."
)
HOW_TO_GRADE = (
    "No grades, as no Mayo grader ships. To train one on LIMUC, without a GPU: "
    "ucmayo train --config frozen"
)


class ClassifierCard(ModelCard):
    """Input: the endoscope's picture, scaled so that its long edge is `size` and padded square."""

    kind: str = "colitis frame classifier"
    classes: tuple[str, ...]
    backbone: str
    size: int = Field(ge=32, le=1024)
    temperature: PositiveFloat = 1.0
    pictures: tuple[int, ...] = Field((), description="Real training pictures of each class.")
    degradations: tuple[str, ...] = Field((), description="Kinds of made-up bad frame.")
    trained_on: tuple[str, ...] = Field((), description="Hashed names of training videos.")
    patients: tuple[str, ...] = Field((), description="Hashed ids of training patients.")
    signatures: tuple[str, ...] = Field((), description="Of the training videos' content.")
    tint: float = Field(0, ge=0, description="The most that graded training pictures had.")


class ScorerCard(ModelCard):
    kind: str = "colitis scorer"
    model_id: str = Field(description="Changes with either classifier; frame tables carry it.")
    rule: ScoreRule = ScoreRule(share=Share.OWN)
    calibrated_on: tuple[str, ...] = Field((), description="Hashed video ids.")
    patients: tuple[str, ...] = Field((), description="Hashed ids of the calibration's patients.")
    signatures: tuple[str, ...] = Field((), description="Of the calibration videos' content.")
    bare_share: Share | None = Field(None, description="Of thresholds given without a share.")


def hashed(video_ids: Iterable[str]) -> tuple[str, ...]:
    """Ids as cards hold them: file names can name a patient, and model folders get shared."""
    return tuple(key_of(clean_text(video_id))[:16] for video_id in video_ids)


@dataclass(frozen=True)
class Scorer:
    folder: Path
    card: ScorerCard
    classifiers: dict[str, ClassifierCard]

    def seen_in(self, video_id: str, patient_id: str = "", signatures: Sequence[str] = ()) -> str:
        """Where the model has met this video or its patient, so that it is no fair test."""
        # A video that is scored as part of a folder has its subfolders before its name.
        names = set(hashed([video_id, video_id.rpartition("/")[2]]))
        patient = set(hashed_patients(filter(None, [patient_id])))
        uses = [
            ("training", c.trained_on, c.patients, c.signatures) for c in self.classifiers.values()
        ]
        uses += [("calibration", self.card.calibrated_on, self.card.patients, self.card.signatures)]
        for use, videos, patients, known in uses:
            if names & set(videos) or patient & set(patients) or any(among(signatures, known)):
                return use
        return ""


def _read_classifiers(folder: Path) -> dict[str, ClassifierCard]:
    cards = {name: read_card(folder / name, ClassifierCard) for name in CLASSES}
    for name, card in cards.items():
        if card.classes != CLASSES[name]:
            raise InputError(f"{folder / name}: not the `{name}` classifier. Restore the folder.")
    return cards


def _model_id(cards: dict[str, ClassifierCard]) -> str:
    # Led by a letter, so that no spreadsheet takes it for a number.
    return "m" + key_of([card.weights_sha256 for card in cards.values()])[:12]


def assemble(folder: Path, share: Share = Share.CUMULATIVE) -> None:
    """Join the two classifiers in `folder` as a scorer, keeping a calibration that still fits."""
    cards = _read_classifiers(folder)
    model_id = _model_id(cards)
    if not (folder / CARD_FILE).exists() or read_card(folder, ScorerCard).model_id != model_id:
        synthetic = any(card.synthetic for card in cards.values())
        card = ScorerCard(
            model_id=model_id,
            synthetic=synthetic,
            rule=ScoreRule(share=share),
            bare_share=Share.OWN,
        )
        write_card(folder, card)


def read_scorer(folder: Path) -> Scorer:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such model folder. {HOW_TO_TRAIN}")
    present = [name for name in CLASSES if (folder / name / CARD_FILE).is_file()]
    if len(present) == 1:
        raise InputError(
            f"{folder}: has only the `{present[0]}` classifier, and scoring needs both. Finish the "
            f"run with --resume, or train the other with {present[0]}.reuse={folder}."
        )
    card, classifiers = read_card(folder, ScorerCard), _read_classifiers(folder)
    if card.model_id != _model_id(classifiers):
        raise InputError(
            f"{folder}: a classifier was replaced, so the thresholds no longer fit. To combine "
            "classifiers, name their model folders under `reuse` in a training config."
        )
    return Scorer(folder, card, classifiers)


def named_model(model: str | Path | None) -> Path | None:
    """`--model`, else the environment's."""
    name = model or os.environ.get(MODEL_VARIABLE)
    return Path(name).expanduser() if name else None


def find_model(model: str | Path | None = None) -> Path:
    """The named model, else the one that the shipped configs train, unless that is synthetic."""
    if folder := named_model(model):
        return folder
    if not DEFAULT_MODEL.is_dir():
        raise InputError(
            f"No model was named, and there is none in {DEFAULT_MODEL}. {HOW_TO_TRAIN}"
        )
    if read_scorer(DEFAULT_MODEL).card.synthetic:
        raise InputError(
            f"{DEFAULT_MODEL}: trained on synthetic pictures, so it is used only when named. "
            + HOW_TO_TRAIN
        )
    return DEFAULT_MODEL
