"""A cross-validation's table, as people read it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

SHOWN = {
    "ap50": "AP50",
    "frame_specificity": "Free frames silent",
    "localised_sensitivity": "Polyps localised",
    "false_alarms_per_video": "False alarms a video",
}
NOTE = (
    "After each figure: its 95% interval by patient. With several seeds, both are means "
    "over them, and ± is the standard deviation between them."
)


def _cell(row: Mapping[str, Any], name: str) -> str:
    value, low, high, spread = (row[name + end] for end in ("", "_low", "_high", "_seed_sd"))
    if pd.isna(value):
        return "–"
    between_seeds = f" ± {spread:.3f}" * pd.notna(spread)
    return f"{value:.3f}{between_seeds}" + f" {low:.2f}–{high:.2f}" * pd.notna(low)


def cross_validation_table(table: pd.DataFrame) -> tuple[list[str], list[list[object]], str]:
    """The header, the rows and a note. Figures that no fold has are left out."""
    names = [name for name in SHOWN if table[name].notna().any()]
    rows = [
        [row["fold"], row["patients"], *(_cell(row, name) for name in names)]
        for row in table.to_dict("records")
    ]
    return ["Held out", "Patients", *map(SHOWN.__getitem__, names)], rows, NOTE
