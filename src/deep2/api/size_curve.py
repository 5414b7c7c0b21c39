"""`deep2 size-curve`: how validation figures grow with the number of training patients."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from deep2.api.train import train
from deep2.training.config import TrainConfig
from endocore.config import load_config
from endocore.errors import InputError
from endocore.io.tables import read_table, write_table
from endocore.report import drawing, save_figure


def size_curve(
    config: str | Path,
    overrides: Sequence[str] = (),
    *,
    fractions: Sequence[float] = (0.125, 0.25, 0.5, 1.0),
    resume: bool = False,
) -> pd.DataFrame:
    """Train once per share of the patients, and write `size-curve.csv` and its plot into `out`."""
    if not fractions or not all(0 < fraction <= 1 for fraction in fractions):
        raise InputError("Each fraction of the patients must be above 0 and at most 1.")
    whole = load_config(TrainConfig, Path(config), overrides)
    rows = []
    for fraction in sorted(set(fractions)):
        data = whole.data.model_copy(update={"patient_fraction": fraction})
        out = whole.out / f"fraction-{fraction:g}"
        result = train(whole.model_copy(update={"data": data, "out": out}), resume=resume)
        used = read_table(out / "splits.csv", {"patient_id": str, "split": str})
        patients = used["patient_id"][used["split"] == "train"].nunique()
        row = {"fraction": fraction, "patients": patients, "synthetic": int(result.card.synthetic)}
        rows.append(row | result.card.validation)
    curve = pd.DataFrame(rows)
    write_table(whole.out / "size-curve.csv", curve)
    with drawing() as (figure, axes):
        lines = {
            "ap50": "AP50",
            "localised_sensitivity": "Localised sensitivity within the budgets",
        }
        for column, label in lines.items():
            axes.plot(curve["patients"], curve[column].astype(float), marker="o", label=label)
        title = "Validation" + (" (synthetic)" if curve["synthetic"].any() else "")
        axes.set(xlabel="Training patients", ylim=(0, 1.02), title=title)
        axes.legend()
    save_figure(figure, whole.out / "size-curve")
    return curve
