"""Which classes are polyps: one rule for annotations and for predictions."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from endocore.errors import InputError, some_of
from endocore.patients import folded

# The first of these that a table of boxes has gives their class.
LABEL_COLUMNS = ("label", "class", "class_name", "category", "class_id", "category_id")

_POLYP = re.compile(
    r"polyp(?!ectomy)|lesion|adenoma|hyperplas|serrated|neoplas|sessile|pedunculated"
    r"|^(ad|hp|ssl|ssa|tsa|flat|protruded|(0-)?(is|ip|isp|iia|iib|iic))$"
)
# A polyp that is no adenoma is still a polyp.
_KIND_OF_POLYP = re.compile(r"(?<![a-z])non?[ _-]?(?=adenoma|neoplas|pedunculated|granular)")
_OTHER_THING = re.compile(
    r"(?<![a-z])(no(n|t|rmal)?(?![a-z])|non?(?=polyp|lesion)|false|fake|pseudo|without)"
    r"|mimic|like(?![a-z])|free|art[ei]fact|negative|background|resect|scar(?![a-z])"
    r"|instrument|tool|snare|forceps|clip(?![a-z])|bubble|debris|specular"
)


def names_another_thing(label: str) -> bool:
    """True of `snare` and `polyp mimic`, but not of polyps, numbers or made-up names."""
    return bool(_OTHER_THING.search(_KIND_OF_POLYP.sub("", folded(label))))


def names_a_polyp(label: str) -> bool:
    """True of `Adenoma`, of `sessile polyp` and of a box without a label."""
    return not label or (bool(_POLYP.search(folded(label))) and not names_another_thing(label))


def polyp_labels(source: str | Path, found: Iterable[str], chosen: Sequence[str] = ()) -> list[str]:
    """Those of the labels `found` in `source` that count as polyps.

    They are the user's `chosen` ones, in any letter case. Otherwise all count if all name a kind of
    polyp, as does a lone class such as `0` or `object`. What is left in doubt is refused.
    """
    labels, wanted = sorted(set(found)), set(map(folded, chosen))
    if kept := [label for label in labels if (folded(label) or "polyp") in wanted]:
        return kept
    # A detector need not use the annotators' words, nor have found a polyp at all.
    candidates = [label for label in labels if not (chosen and names_another_thing(label))]
    if all(map(names_a_polyp, candidates)) or (
        len(labels) == 1 and not names_another_thing(labels[0])
    ):
        return candidates
    raise InputError(
        f"{source}: boxes have the labels {some_of(labels, 20)}. Name those that mean a polyp "
        "with --label (`labels` in a config), once for each."
    )
