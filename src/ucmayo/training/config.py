"""The config of `ucmayo train`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from endocore.config import Settings
from endocore.training import TrainSettings
from ucmayo.data.scale import Scale
from ucmayo.data.source import Source
from ucmayo.models.cards import Layers
from ucmayo.models.scorer import DEFAULT_RUN
from ucmayo.rule import ScoreRule, Share

SHIPPED = Path(__file__).parents[1] / "configs"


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
    frozen: bool = Field(False, description="Fit only an ordinal head, on cached features.")
    layers: Layers = Field("middle", description="Of a frozen backbone.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("freeze_before", "augment", "loss", "calibrate") if self.frozen else ():
            if getattr(self, key) != MayoRecipe.model_fields[key].default:
                raise ValueError(f"`{key}` does not apply with `frozen`. Remove one of them")
        return self


class VideoRecipe(Settings):
    """Videos with a reader's score each, and how a grader learns from those alone."""

    scores: Path = Field(description="The readers' table.")
    folder: Path | None = Field(None, description="Of the videos; by default the table's.")
    scale: Scale = Scale()
    exclude: Path | None = Field(None, description="A table of ranges to leave out.")
    fps: PositiveFloat = 1.0
    crop: tuple[int, int, int, int] | None = None
    any_light: bool = False
    min_informative_s: float = Field(ScoreRule().min_informative_s, ge=0)
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    size: int = Field(168, ge=32, le=1024)
    layers: Layers = "middle"
    width: int = Field(64, ge=1, le=4096, description="Of the head's hidden layer.")
    frames: int = Field(128, ge=1, description="Drawn from each video at each step.")
    balance: float = Field(0.5, ge=0, le=1, description="0 draws scores as they come, 1 equally.")
    train: TrainSettings = TrainSettings()


class TrainConfig(Settings):
    out: Path = DEFAULT_RUN
    data: tuple[Source, ...] = ()
    folds: int = Field(0, ge=0, le=20, description="Cross-validation by patient; 0 is none.")
    learning_curve: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()
    val_share: float = Field(0.15, ge=0, le=0.5, description="Unless the data has a `val` split.")
    split_seed: NonNegativeInt = 0
    share: Share = Field(Share.CUMULATIVE, description="Of the score rule.")
    features: Path | None = Field(None, description="Their cache; by default inside `out`.")
    informative: InformativeRecipe | None = Field(None, description="By default the shipped one.")
    mayo: MayoRecipe | None = None
    videos: VideoRecipe | None = None

    @property
    def frozen_mayo(self) -> MayoRecipe | None:
        return self.mayo if self.mayo and self.mayo.frozen and not self.mayo.reuse else None

    @property
    def feature_cache(self) -> Path:
        return self.features or self.out / "features"

    @property
    def rule(self) -> ScoreRule:
        least = (self.videos or ScoreRule()).min_informative_s
        return ScoreRule(share=self.share, min_informative_s=least)

    @property
    def recipes(self) -> dict[str, Recipe]:
        sections = {"informative": self.informative, "mayo": self.mayo}
        return {name: recipe for name, recipe in sections.items() if recipe}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.recipes and not self.videos:
            raise ValueError(
                "there is nothing to train. Add an `informative`, `mayo` or `videos` section"
            )
        if self.mayo and self.videos:
            raise ValueError("a model grades by `mayo` or by `videos`. Set one of them to null")
        from_pictures = any(not recipe.reuse for recipe in self.recipes.values())
        if from_pictures and not self.data:
            raise ValueError("`data` is missing. List the labelled pictures")
        if self.videos and not from_pictures and (self.data or self.learning_curve):
            raise ValueError("`data` and `learning_curve` do not apply to `videos`. Remove them")
        if self.folds == 1:
            raise ValueError("`folds` is 1. Use 2 or more, or 0 for no cross-validation")
        return self
