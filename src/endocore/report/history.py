"""The loss and validation curves of a training run."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from endocore.report.figures import drawing, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_history(folder: Path) -> "Figure":
    """Draw the folder's `metrics.csv`, and save that as `loss.png`."""
    log = pd.read_csv(folder / "metrics.csv", index_col="step")
    with drawing(9, columns=2) as (figure, (losses, scores)):
        for name, values in log.items():
            if name.startswith("loss"):
                losses.plot(values.dropna(), label=name.removeprefix("loss_"))
            elif name.startswith("val_"):
                scores.plot(values.dropna(), marker="o", label=name.removeprefix("val_"))
        losses.set(xlabel="Step", title="Training loss", yscale="log")
        scores.set(xlabel="Step", title="Validation")
        for axes in (losses, scores):
            if axes.lines:
                axes.legend()
    save_figure(figure, folder / "loss", ("png",))
    return figure
