"""One entry of a training config's `data`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from endocore.config import Settings

Grade = Annotated[int, Field(ge=0, le=3)]


class Source(Settings):
    """Labelled pictures: a table, class folders, LIMUC, HyperKvasir, or plain gradable stills."""

    path: Path
    """The table of labels, or the set's folder."""
    format: Literal["auto", "table", "folders", "limuc", "hyperkvasir", "gradable"] = "auto"
    """The layout, where it is in doubt. `gradable` is any folder of good stills, for the
    informative classifier alone; `auto` never chooses it."""
    grades: dict[str, Grade | Literal["skip"]] = Field({})
    """For `folders` and `hyperkvasir`: the grade of each class name, or `skip`."""
    split: Literal["train", "val", "test"] | None = None
    """One split for all its pictures."""
