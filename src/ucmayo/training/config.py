"""The config of `ucmayo train`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from endocore.config import Settings
from endocore.training import TrainSettings
from ucmayo.data.source import Source
from ucmayo.models.scorer import DEFAULT_RUN
from ucmayo.rule import Share


class Augment(Settings):
    """The largest random change of each kind."""

    rotation_degrees: float = Field(180, ge=0, le=180)
    zoom: float = Field(0.2, ge=0, lt=1)
    shear: float = Field(0.1, ge=0, lt=1)
    flips: bool = True
    brightness: float = Field(0, ge=0, lt=1)


class Recipe(Settings):
    """How one classifier is trained."""

    reuse: Path | None = Field(None, description="Take it, as it is, from this model folder.")
    backbone: str = "inception_v3.tv_in1k"
    pretrained: bool = True
    size: int = Field(256, ge=32, le=1024)
    freeze_before: str | None = Field(None, description="The first block that learns.")
    balance: float = Field(0, ge=0, le=1, description="0 draws classes as they come, 1 equally.")
    calibrate: bool = Field(False, description="Fit a temperature on the validation patients.")
    augment: Augment = Augment()
    train: TrainSettings = TrainSettings()


class InformativeRecipe(Recipe):
    examples: Literal["both", "real", "degraded"] = "both"


class MayoRecipe(Recipe):
    loss: Literal["cross_entropy", "class_distance"] = "cross_entropy"
    distance_power: float = Field(2, gt=0, le=10)


class TrainConfig(Settings):
    out: Path = DEFAULT_RUN
    data: tuple[Source, ...] = Field(min_length=1)
    folds: int = Field(0, ge=0, le=20, description="Cross-validation by patient; 0 is none.")
    learning_curve: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()
    val_share: float = Field(0.15, ge=0, le=0.5, description="Unless the data has a `val` split.")
    split_seed: NonNegativeInt = 0
    share: Share = Field(Share.CUMULATIVE, description="Of the score rule.")
    informative: InformativeRecipe | None = None
    mayo: MayoRecipe | None = None

    @property
    def recipes(self) -> dict[str, Recipe]:
        sections = {"informative": self.informative, "mayo": self.mayo}
        return {name: recipe for name, recipe in sections.items() if recipe}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.recipes:
            raise ValueError("there is nothing to train. Add an `informative` or `mayo` section")
        if self.folds == 1:
            raise ValueError("`folds` is 1. Use 2 or more, or 0 for no cross-validation")
        return self
