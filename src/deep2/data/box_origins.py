"""Boxes that a detector drew stay marked as such, in every format."""

import pandas as pd

# A class is the one mark that every labelling tool shows and keeps.
PROPOSED = "proposed polyp"
ORIGIN_COLUMN = "box_origin"
CONFIRMED = "detector, confirmed by a reader"


def origin_notes(boxes: pd.DataFrame, polyps: pd.DataFrame) -> list[str]:
    notes = []
    if proposed := (boxes["label"] == PROPOSED).sum():
        notes.append(
            f"{proposed:,} boxes labelled `{PROPOSED}` are a detector's, and count as polyps. "
            "Relabel or delete them before you train or evaluate."
        )
    if ORIGIN_COLUMN in polyps and (polyps[ORIGIN_COLUMN] == CONFIRMED).any():
        notes.append(
            "Some polyps were found and boxed by a detector, and only confirmed by a reader "
            f"(`{ORIGIN_COLUMN}` in polyps.csv). They favour that detector."
        )
    return notes
