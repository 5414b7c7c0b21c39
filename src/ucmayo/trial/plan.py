"""What a trial's analysis plan fixes in advance, and those choices in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from endocore.errors import InputError
from ucmayo.data.readers import Reading
from ucmayo.data.scale import MAYO, Scale

ENDPOINTS = ("improvement", "remission", "response")


@dataclass(frozen=True)
class Plan:
    """The options of `analyse_trial` that decide its figures."""

    baseline: str
    control: str
    strata: tuple[str, ...] = ()
    scale: Scale = MAYO
    reading: Reading = Reading.TWO_PLUS_ONE
    improvement: int = 1
    response: int = 1
    measure: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        top = self.scale.top
        if not (0 <= self.improvement < top and 0 < self.response <= top):
            raise InputError(
                f"The {self.scale.label} score runs from 0 to {top}. Give --improvement a score "
                f"under {top}, and --response a fall of 1 to {top}."
            )

    @property
    def definitions(self) -> dict[str, str]:
        """Each endpoint in words."""
        low = {0: "0", 1: "0 or 1"}.get(self.improvement, f"0 to {self.improvement}")
        label = self.scale.label
        meanings = (
            f"{label} {low}",
            f"{label} 0",
            f"a fall of at least {self.response} from baseline",
        )
        return dict(zip(ENDPOINTS, meanings, strict=True))

    def estimand(self, has_failures: bool) -> dict[str, str]:
        """Returns what the differences estimate, under the headings of ICH E9(R1)."""
        chosen = " and ".join(f"`{name}` is {value}" for name, value in self.where.items())
        endpoints = "; ".join(f"{name}, {text}" for name, text in self.definitions.items())
        return {
            "population": "Every patient in the table, in the arm that is listed there"
            + f", where {chosen}" * bool(chosen)
            + ".",
            "treatment": f"Each arm against {self.control}.",
            "variable": f"At each visit after {self.baseline}: {endpoints}."
            + " Friability counts as the readers scored it." * ("mayo" in self.scale.items),
            "intercurrent_events": (
                "Treatment failure is non-response at that visit and all later ones (a composite "
                "strategy). For a change from baseline, the baseline is carried forward."
                if has_failures
                else "No treatment failure is marked, so every score counts, whatever treatment "
                "came before it."
            ),
            "missing_data": "A missing or ungradable video counts as non-response, and is left out "
            "of the change from baseline.",
            "summary": (
                "The comparison is the Mantel–Haenszel difference in rates by "
                f"{' and '.join(self.strata)}, with Sato's interval and the "
                "Cochran–Mantel–Haenszel test."
                if self.strata
                else "The comparison is the difference in rates, with Newcombe's interval and the "
                "Mantel–Haenszel chi-squared test."
            )
            + " With several treated arms, Holm's adjustment is within one endpoint and visit.",
        }
