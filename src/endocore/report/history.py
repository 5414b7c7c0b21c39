"""The loss and validation curves of a training run."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from endocore.report.figures import drawing, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def history_figure(folder: Path) -> "Figure":
    log = pd.read_csv(folder / "metrics.csv", index_col="step")
    with drawing(9, columns=2) as (figure, (losses, scores)):
        for name, values in log.items():
            if name.startswith("loss"):
                losses.plot(values.dropna(), label=name.removeprefix("loss_"))
            elif name.startswith("val_"):
                scores.plot(values.dropna(), marker="o", label=name.removeprefix("val_"))
        if log["loss"].min() > 0:
            losses.set_yscale("log", subs=(2, 5))
            # The usual labels are in TeX, which the reports' style leaves as text.
            losses.yaxis.set_major_formatter("{x:g}")
            losses.yaxis.set_minor_formatter("{x:g}")
        losses.set(xlabel="Step", title="Training loss")
        scores.set(xlabel="Step", title="Validation")
        for axes in (losses, scores):
            if axes.lines:
                axes.legend()
    return figure


def plot_history(folder: Path) -> None:
    """Draw the folder's `metrics.csv` as `loss.png`."""
    save_figure(history_figure(folder), folder / "loss", ("png",))
