"""Named counting rules: what finds a polyp, and what is one false alarm."""

from typing import Any, Literal

from pydantic import Field

from deep2.operating_point import Budget
from endocore.config import Settings, parse_settings
from endocore.errors import InputError, did_you_mean

LOCALISED_IOU = 0.2
_HITS = {
    "any": "any box",
    "iou": f"a box with IoU ≥ {LOCALISED_IOU}",
    "centre": "a box with its centre on the polyp",
    "overlap": "a box that overlaps the polyp",
}
TRUE_COLON = "true-colon"
TRUE_COLON_FALSE_FRAMES = 0.045
TRUE_COLON_FPS = 30


class Protocol(Settings):
    """The rules by which hits and false alarms are counted.

    Durations are in seconds.

    hit: which box in an alerting frame finds the polyp.
    min_hit_s: how long hits must last without a break.
    deadline_s: only frames that start less than this long after the polyp first shows can hit.
    min_alarm_s: shorter false alarms are not counted, though their false frames are.
    merge_gap_s: runs of false frames at most this far apart are one alarm.
    """

    name: str = "custom"
    hit: Literal["any", "iou", "centre", "overlap"] = "any"
    min_hit_s: float = Field(default=0, ge=0)
    deadline_s: float | None = Field(default=None, gt=0)
    min_alarm_s: float = Field(default=0, ge=0)
    merge_gap_s: float = Field(default=0, ge=0)

    @property
    def is_true_colon(self) -> bool:
        """Whether TRUE-Colon's figures and its choice of threshold apply, whatever was changed."""
        return self.name.partition(",")[0] == TRUE_COLON

    def with_its_limits(self, budget: Budget | None) -> Budget:
        """The budgets that apply: those that the user set, and else this protocol's."""
        budget = budget or Budget()
        if self.is_true_colon and "false_frame_rate" not in budget.model_fields_set:
            return budget.model_copy(update={"false_frame_rate": TRUE_COLON_FALSE_FRAMES})
        return budget

    @property
    def hit_rule(self) -> str:
        length = f"for {self.min_hit_s:g} s" if self.min_hit_s else "in one frame"
        deadline = f", in the first {self.deadline_s:g} s" if self.deadline_s else ""
        return f"{_HITS[self.hit]} {length}{deadline}"

    @property
    def alarm_rule(self) -> str:
        length = (
            f"if they last {self.min_alarm_s:g} s or more" if self.min_alarm_s else "at any length"
        )
        gaps = f"across gaps of up to {self.merge_gap_s:g} s"
        return f"{length}, " + (f"merged {gaps}" if self.merge_gap_s else "with no merging")

    def __str__(self) -> str:
        return (
            f"{self.name} (a polyp is detected by {self.hit_rule}; false alarms count "
            f"{self.alarm_rule})"
        )

    def changed(self, **settings: Any) -> "Protocol":
        """A copy with the settings that are not `None`. Any but the merge gap marks its name."""
        values = self.model_dump()
        new = {key: value for key, value in settings.items() if value not in (None, values[key])}
        if new.keys() - {"merge_gap_s"}:
            new["name"] = f"{self.name}, changed"
        return parse_settings(Protocol, values | new, "protocol")


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(name="deep2"),
        Protocol(name="urban", min_alarm_s=1),
        Protocol(name="duration-0.5", min_alarm_s=0.5),
        Protocol(name="duration-1", min_alarm_s=1),
        Protocol(name="duration-2", min_alarm_s=2),
        Protocol(name="iou", hit="iou"),
        Protocol(name="centre", hit="centre"),
        Protocol(name="sustained", hit="iou", min_hit_s=0.5, min_alarm_s=0.5),
        Protocol(name="early", hit="iou", deadline_s=3),
        Protocol(name=TRUE_COLON, hit="overlap"),
    )
}


def find_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol.lower() not in PROTOCOLS:
        hint = did_you_mean(protocol, PROTOCOLS) or "."
        raise InputError(f"Unknown protocol `{protocol}`{hint} Known: {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[protocol.lower()]
