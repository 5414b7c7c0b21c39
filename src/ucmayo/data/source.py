"""One entry of a training config's `data`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from endocore.config import Settings

Grade = Annotated[int, Field(ge=0, le=3)]


class Source(Settings):
    """Labelled pictures: a table, class folders, LIMUC, HyperKvasir, or plain gradable stills."""

    path: Path
    format: Literal["auto", "table", "folders", "limuc", "hyperkvasir", "gradable"] = "auto"
    grades: dict[str, Grade | Literal["skip"]] = Field({}, description="Class name: grade.")
    split: Literal["train", "val", "test"] | None = Field(None, description="For every picture.")
