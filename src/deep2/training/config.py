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


class TrainingSource(Settings):
    """A dataset, or one split of it. A bare path will do."""

    path: Path
    """A dataset, in any format that `deep2` reads."""
    split: str | None = None
    """The split to take, where the dataset has splits. By default `train` or `val`, after the list
    that the source is in."""
    format: str | None = None
    """The dataset's layout, where it is in doubt. As the option `--format`."""
    fps: PositiveFloat | None = None
    """Frames a second of videos that store no rate. As `--fps`."""
    labels: tuple[str, ...] | None = None
    """The classes that mean a polyp, where others are boxed too. As `--label`."""
    crop: Annotated[str, BeforeValidator(_rectangle)] | None = None
    """The edges of the endoscope's picture, `[x1, y1, x2, y2]`. By default they are found."""
    weight: PositiveFloat = 1.0
    """How often this source's frames are drawn, relative to other sources."""
    site: str | None = None
    """For cross-validation: the site of all its videos. By default its `site` column."""
    hold_out: bool = True
    """With false, cross-validation only trains on this source."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path) else value


class DataSettings(Settings):
    train: tuple[TrainingSource, ...] = Field(min_length=1)
    """The datasets to learn from."""
    val: tuple[TrainingSource, ...] = ()
    """The datasets that choose the weights and the operating point. Required, except by
    cross-validation."""
    negatives: int = Field(1_000_000, ge=0)
    """How many random polyp-free frames to use, if there are that many."""
    negative_share: Share | None = None
    """The share of each batch that is polyp-free. By default, frames are drawn as they come."""
    patient_fraction: float = Field(1.0, gt=0, le=1)
    """The share of the training patients to use."""
    clip_frames: int = Field(4, ge=2, le=64)
    """Frames in a training clip, for a model with memory."""
    val_frames: PositiveInt = 5000
    """The most frames to validate on during training. If there are more, stretches with and without
    polyps get half each."""


class AugmentSettings(Settings):
    """How training pictures are varied.

    The defaults are the paper's: flips and a mild random crop.
    """

    flips: bool = True
    """Mirror pictures at random, either way."""
    transpose: bool = False
    """Swap the two axes at random."""
    crop_area: Range = (0.75, 1.0)
    """The least and greatest share of the picture that the random crop keeps."""
    crop_aspect: Range = (0.75, 3.0)
    """The least and greatest width over height of that crop."""
    zoom: Range = (1.0, 1.0)
    """The least and greatest scale after the crop, where 1 fits the input."""
    mosaic: Share = 0.0
    """The share of samples that are made of four pictures at half size."""
    paste: Share = 0.0
    """The share that gets a polyp from another training picture, scaled down to 5.5–20% of the
    side, relit and faded into free wall. As many get an unboxed patch of wall, so that a seam gives
    nothing away. Not for mosaics or clips."""
    colour: Share = 0.0
    """The share that gets another white balance, hue, saturation, exposure and gamma."""
    degrade: Share = 0.0
    """The share that is blurred, sharpened or compressed."""
    spoil: Share = 0.0
    """For a model with memory: the share of clips in which a run of later frames is blurred, often
    past recognition."""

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
    """`focal` is IoU matching, focal loss and smooth L1. `quality` is adaptive matching (ATSS),
    scores trained towards the box's IoU, and a GIoU loss."""
    alpha: Share = 0.25
    """The focal loss's weight of polyps against background. `quality` does not use it."""
    gamma: float = Field(2.0, ge=0)
    """How strongly either loss discounts the examples that are already easy."""


class FreezeSettings(Settings):
    up_to_stride: Literal[0, 2, 4, 8, 16, 32] = 0
    """Hold the backbone fixed up to this stride; 32 holds all of it."""
    depthwise: bool = False
    """Hold the backbone's depthwise kernels fixed. Their gradients are slow on a CPU."""


class MiningSettings(Settings):
    rounds: int = Field(0, ge=0, le=20)
    """Rounds of mining, each followed by `train.steps` more steps. A round that finds nothing ends
    the run."""
    add: PositiveInt = 1_000_000
    """Polyp-free frames to add in each round."""
    spacing_s: float = Field(0.0, ge=0)
    """The least time between two picks in a video, in seconds."""
    pick: Literal["hardest", "random"] = "hardest"
    """The frames that the model scores highest, or random ones as a control."""


class TrainConfig(Settings):
    out: Path
    """The run's folder."""
    data: DataSettings
    """What to train and validate on."""
    model: ModelSpec = ModelSpec()
    """The network."""
    init: str = "imagenet"
    """The first weights: `imagenet`, `random`, `starter`, `starter-large` or a model folder. A
    model supplies the `model` keys that you leave out; only `size`, `classes`, `memory_strides` and
    `fuse_boxes` can differ from it."""
    freeze: FreezeSettings = FreezeSettings()
    """Parts of the backbone that do not learn."""
    augment: AugmentSettings = AugmentSettings()
    """Random changes to the training pictures."""
    loss: LossSettings = LossSettings()
    """What training minimises."""
    train: TrainSettings = TrainSettings()
    """Steps, optimiser and device."""
    mining: MiningSettings = MiningSettings()
    """Rounds that add the polyp-free frames which fool the model."""
    budget: Budget = Budget()
    """The false alarms that the operating point may have on the validation videos."""
