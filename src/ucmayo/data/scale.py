"""The scale on which readers scored videos."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from endocore.config import Settings
from ucmayo.rule import GRADES

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
# Items become columns of the readers' table and of `scores.csv`, beside these.
_TAKEN = {"video_id", "patient_id", "path", "split", "synthetic", "group", "part", "bag"}
_TAKEN |= {"state", "severity", "activity", "level", "segment", "warnings"}


class Scale(Settings):
    """`items` gives each one's highest score; the lowest is 0. Several are summed as `name`."""

    name: Name = "mayo"
    """The name of the items' sum, such as `uceis`."""
    items: dict[Name, Annotated[int, Field(ge=1, le=10)]] = Field(
        {"mayo": GRADES[-1]}, min_length=1, max_length=16
    )
    """Each item's column in the readers' table, with its highest score. The lowest is 0."""

    @property
    def tops(self) -> dict[str, int]:
        """The highest score of each item, and of their sum."""
        total = {self.name: sum(self.items.values())} if len(self.items) > 1 else {}
        return self.items | total

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.items) > 1 and self.name in (*self.items, "mayo"):
            raise ValueError("the sum needs a `name` of its own, such as uceis")
        if self.items.get("mayo", GRADES[-1]) != GRADES[-1]:
            raise ValueError("`mayo` runs from 0 to 3. Give another scale's item another name")
        if taken := _TAKEN & self.tops.keys():
            raise ValueError(f"`{min(taken)}` names another column. Rename the item")
        return self
