"""The metrics log of a run, as a table and a plot."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from endocore.io.files import atomic_path
from endocore.io.tables import write_table


def write_history(folder: Path, log: pd.DataFrame) -> None:
    write_table(folder / "metrics.csv", log)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for column in log.columns:
        values = log.set_index("step", drop=False)[column].dropna()
        if column.startswith("loss"):
            losses.plot(values, label=column)
        elif column.startswith("val_"):
            scores.plot(values, marker="o", label=column.removeprefix("val_"))
    losses.set(xlabel="Step", title="Training loss", yscale="log")
    scores.set(xlabel="Step", title="Validation")
    for axes in (losses, scores):
        if axes.lines:
            axes.legend()
    with atomic_path(folder / "loss.png") as partial:
        figure.savefig(partial)
