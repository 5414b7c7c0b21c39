"""Boxes that a detector drew stay marked as such, in every format."""

from pathlib import Path

import pandas as pd

from endocore.errors import InputError

# A class is the one mark that every labelling tool shows and keeps.
PROPOSED = "proposed polyp"
ORIGIN_COLUMN = "box_origin"
CONFIRMED = "detector, confirmed by a reader"


def refuse_proposals(source: Path, boxes: pd.DataFrame) -> None:
    """Refuse a detector's proposed boxes as truth.

    It would be scored against itself, or learn its own false alarms as polyps. Reading, showing
    and converting them stay possible.
    """
    if proposed := (boxes["label"] == PROPOSED).sum():
        raise InputError(
            f"{source}: {proposed:,} boxes labelled `{PROPOSED}` were drawn by a detector, and "
            "nobody has confirmed them yet. Relabel or delete them, or leave them out with --label "
            "polyp (`labels: [polyp]` in a config's source)."
        )


def origin_notes(boxes: pd.DataFrame, polyps: pd.DataFrame) -> list[str]:
    notes = []
    if proposed := (boxes["label"] == PROPOSED).sum():
        notes.append(
            f"{proposed:,} boxes labelled `{PROPOSED}` were drawn by a detector. Relabel or delete "
            "them before you train, mine or evaluate."
        )
    if ORIGIN_COLUMN in polyps and (polyps[ORIGIN_COLUMN] == CONFIRMED).any():
        notes.append(
            "Some polyps were found and boxed by a detector, and only confirmed by a reader "
            f"(`{ORIGIN_COLUMN}` in polyps.csv). That detector's results on them will be too good."
        )
    return notes
