"""A run's out-of-fold Mayo grades beside a colour-histogram baseline on the same folds.

Usage: python scripts/mayo_stills_baseline.py RUN_FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from endocore.io.tables import read_table
from endocore.video import read_image
from ucmayo.evaluation.agreement import kappa_difference, measure_agreement


def colour_histogram(path: str) -> np.ndarray:
    """Hue, saturation and value in 32 bins each, as square roots of their shares."""
    pixels = cv2.cvtColor(read_image(path), cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3)
    counts = [np.bincount(channel // 8, minlength=32) for channel in pixels.T]
    return np.sqrt(np.concatenate(counts) / len(pixels))


def main(run: Path) -> None:
    columns = {"path": str, "patient_id": str, "label": int, "predicted": int, "fold": int}
    stills = read_table(run / "mayo" / "out_of_fold.csv", columns)
    stills["histogram"] = cross_val_predict(
        make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=2000)),
        np.stack([colour_histogram(path) for path in stills["path"]]),
        stills["label"],
        cv=PredefinedSplit(stills["fold"]),
    )
    for grades, rows in {"All grades": stills, "Grades 1-3": stills[stills["label"] > 0]}.items():
        labels, patients = rows["label"], rows["patient_id"]
        print(f"{grades}: {len(rows)} stills in {patients.nunique()} groups")
        for name, column in {"network": "predicted", "colour histogram": "histogram"}.items():
            found = measure_agreement(labels, rows[column], patients)
            print(f"  {name}: kappa {found.kappa_quadratic.text()}, exact {found.exact.percent()}")
            print(f"    {found.confusion.tolist()}")
        lead = kappa_difference(labels, rows["predicted"], rows["histogram"], patients)
        print(f"  difference in kappa: {lead.text()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
