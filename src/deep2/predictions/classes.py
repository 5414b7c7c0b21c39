"""Which of a detector's classes are polyps."""

from collections.abc import Iterable, Sequence

from deep2.data.labels import names_another_thing, polyp_labels
from endocore.patients import folded


def polyp_classes(
    source: str, classes: Iterable[str], chosen: Sequence[str], *, foreign: bool
) -> list[str]:
    """The user's `chosen` ones, or else all but those that name other things, such as instruments.

    A foreign detector's remaining classes must name polyps. Our own trainer learnt them as polyps.
    """
    classes = list(classes)
    if not set(map(folded, classes)).isdisjoint(map(folded, chosen)):
        return polyp_labels(source, classes, chosen)
    possible = [name for name in classes if not names_another_thing(name)] or classes
    return polyp_labels(source, possible, chosen) if foreign else possible
