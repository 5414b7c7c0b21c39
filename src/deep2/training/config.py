"""The schema of `deep2 train --config`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from deep2.models.spec import ModelSpec
from deep2.operating_point import Budget
from endocore.config import Settings
from endocore.errors import InputError
from endocore.training import TrainSettings
from endocore.video.rectangle import parse_crop

logger = logging.getLogger(__name__)

FROM_SCRATCH = ("imagenet", "random")
REMOVED_AUGMENTATIONS = ("warp", "polyp_free_crop")


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("Write the lower bound first")
    return bounds


def _rectangle(given: Any) -> str:
    try:
        return str(parse_crop(given if isinstance(given, list | tuple) else str(given)))
    except InputError as error:
        raise ValueError(str(error)) from None


Share = Annotated[float, Field(ge=0, le=1)]
Range = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_rising)]


class Source(Settings):
    """A dataset, or one split of it. A bare path will do."""

    path: Path
    split: str | None = None
    format: str | None = None
    fps: PositiveFloat | None = None
    labels: tuple[str, ...] | None = None
    crop: Annotated[str, BeforeValidator(_rectangle)] | None = None
    weight: PositiveFloat = 1.0
    site: str | None = Field(None, description="For cross-validation: the site of all its videos.")
    hold_out: bool = Field(True, description="False: cross-validation only trains on it.")

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path) else value


class DataSettings(Settings):
    train: tuple[Source, ...] = Field(min_length=1)
    val: tuple[Source, ...] = ()
    negatives: int = Field(1_000_000, ge=0)
    negative_share: Share | None = None
    patient_fraction: float = Field(1.0, gt=0, le=1)
    clip_frames: int = Field(4, ge=2, le=64)
    val_frames: PositiveInt = 5000


class AugmentSettings(Settings):
    """The defaults are the paper's: flips and a mild random crop."""

    flips: bool = True
    transpose: bool = False
    crop_area: Range = (0.75, 1.0)
    crop_aspect: Range = (0.75, 3.0)
    zoom: Range = (1.0, 1.0)
    mosaic: Share = 0.0
    paste: Share = 0.0
    colour: Share = 0.0
    degrade: Share = 0.0
    spoil: Share = 0.0

    @model_validator(mode="before")
    @classmethod
    def _without_removed(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for name in REMOVED_AUGMENTATIONS:
            if str(values.get(name) or 0) not in ("0", "0.0"):
                logger.warning("`augment.%s` gained nothing and is gone. Delete that line.", name)
        return {name: value for name, value in values.items() if name not in REMOVED_AUGMENTATIONS}


class LossSettings(Settings):
    kind: Literal["focal", "quality"] = "focal"
    alpha: Share = 0.25
    gamma: float = Field(2.0, ge=0)


class FreezeSettings(Settings):
    up_to_stride: Literal[0, 2, 4, 8, 16, 32] = 0
    depthwise: bool = False


class MiningSettings(Settings):
    rounds: int = Field(0, ge=0, le=20)
    add: PositiveInt = 1_000_000
    spacing_s: float = Field(0.0, ge=0)
    pick: Literal["hardest", "random"] = "hardest"


class TrainConfig(Settings):
    out: Path
    data: DataSettings
    model: ModelSpec = ModelSpec()
    init: str = Field("imagenet", description="`imagenet`, `random`, `starter` or a model folder.")
    freeze: FreezeSettings = FreezeSettings()
    augment: AugmentSettings = AugmentSettings()
    loss: LossSettings = LossSettings()
    train: TrainSettings = TrainSettings()
    mining: MiningSettings = MiningSettings()
    budget: Budget = Budget()
