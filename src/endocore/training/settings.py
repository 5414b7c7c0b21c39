"""The `train` section of a config."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from endocore.config import Settings

# A resumed run may change these, since they say where it runs and not what it learns.
MACHINE_KEYS = ("device", "threads", "workers", "checkpoint_every")


class TrainSettings(Settings):
    steps: PositiveInt = 1000
    batch_size: int = Field(16, ge=2, description="Samples a step, in each process.")
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: PositiveFloat = 1e-3
    backbone_lr_factor: PositiveFloat = 1.0
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    schedule: Literal["cosine", "constant", "step"] = "cosine"
    drop_lr_at: tuple[PositiveInt, ...] = Field((), description="`step` divides by 10 at each.")
    warmup_steps: NonNegativeInt = 0
    clip_norm: PositiveFloat | None = None
    average_decay: float = Field(0.0, ge=0, lt=1, description="Weight averaging; 0 is off.")
    validate_every: PositiveInt = 500
    keep: Literal["best", "last"] = Field("best", description="Which validated weights to keep.")
    mean_of_steps: tuple[PositiveInt, ...] = Field((), description="Keep these weights' mean.")
    checkpoint_every: PositiveInt = 100
    seed: NonNegativeInt = 0
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    threads: PositiveInt | None = None
    workers: NonNegativeInt | None = Field(None, description="Loader processes; none on CPU.")

    @model_validator(mode="after")
    def _check_mean_of_steps(self) -> Self:
        if list(self.mean_of_steps) != sorted({s for s in self.mean_of_steps if s <= self.steps}):
            raise ValueError("`mean_of_steps` must rise, and lie within `steps`")
        return self

    @property
    def last_step(self) -> int:
        """Steps after the last of `mean_of_steps` could change nothing."""
        return max(self.mean_of_steps, default=self.steps)

    def lr_factor(self, step: int) -> float:
        """The share of `lr` that applies at `step`, counted from 0."""
        warmup = min(1.0, (step + 1) / (self.warmup_steps + 1))
        if self.schedule == "cosine":
            return warmup * (1 + math.cos(math.pi * step / self.steps)) / 2
        if self.schedule == "step":
            return warmup * 0.1 ** sum(step >= drop for drop in self.drop_lr_at)
        return warmup
