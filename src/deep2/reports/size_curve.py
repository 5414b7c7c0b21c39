"""Validation figures against the number of training patients."""

from typing import TYPE_CHECKING

import pandas as pd

from endocore.report import drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINES = {"ap50": "AP50", "localised_sensitivity": "Localised sensitivity within the budgets"}


def size_curve_figure(curve: pd.DataFrame) -> "Figure":
    with drawing() as (figure, axes):
        for column, label in LINES.items():
            axes.plot(curve["patients"], curve[column].astype(float), marker="o", label=label)
        title = "Validation" + (" (synthetic)" if curve["synthetic"].any() else "")
        axes.set(xlabel="Training patients", ylim=(0, 1.02), title=title)
        axes.legend()
    return figure
