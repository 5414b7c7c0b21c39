"""Compares detectors on the sets by which a starter is chosen, as they are and shrunken.

    python scripts/compare_starters.py DATA_FOLDER MODEL OTHER_MODEL...

Prints the first model's AP50, and each other's paired difference from it. A source that any of
them trained on is left out. Run shrunken_sets.py first.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from shrunken_sets import POLYP_SIDES, SOURCES, source_set

import deep2
from deep2.data.leaks import seen_videos
from endocore.stats import Resampled


def unseen_sets(data: Path, trained_on: list[str]) -> dict[str, deep2.Dataset]:
    sets = {}
    for name in SOURCES:
        if seen_videos(source := source_set(data, name), trained_on):
            print(f"{name} is left out, since a model trained on it.")
        else:
            sets |= {
                name: source,
                f"{name}-shrunken": deep2.load_dataset(data / f"{name}-shrunken"),
            }
    return sets


def with_small_polyps(stills: deep2.Dataset) -> deep2.Dataset:
    """The stills whose polyps are all as small as the shrunken ones, but as filmed."""
    boxes = stills.boxes
    sides = np.maximum(boxes["x2"] - boxes["x1"], boxes["y2"] - boxes["y1"])
    largest = sides.groupby(boxes["video_id"]).max()
    return stills.select(
        name
        for name, side in largest.items()
        if side < POLYP_SIDES[1] * max(stills.open(name).size)
    )


def resampled_ap50(dataset: deep2.Dataset, predictions: deep2.Predictions) -> Resampled:
    return deep2.evaluate_predictions(dataset, predictions).resampled["ap50"]


def print_differences(figures: Mapping[str, Mapping[str, Resampled]]) -> None:
    """`figures` has each model's AP50 on each set. The mean and the worst set decide together."""
    first, rows = next(iter(figures.values())), {}
    for model, own in figures.items():
        shown = own if own is first else {name: own[name] - first[name] for name in first}
        values = [one.value for one in shown.values()]
        rows[model] = {name: one.estimate.text(3) for name, one in shown.items()}
        rows[model] |= {"mean": f"{np.mean(values):.3f}", "worst": f"{min(values):.3f}"}
    print(pd.DataFrame(rows).T.to_string())


def compare(data: Path, models: Mapping[str, str | Path]) -> None:
    detectors = {name: deep2.load_detector(model) for name, model in models.items()}
    sets = unseen_sets(data, [key for one in detectors.values() for key in one.trained_on])

    def figures(model: str, on: Mapping[str, deep2.Dataset]) -> dict[str, Resampled]:
        detector = detectors[model]
        return {n: resampled_ap50(s, deep2.predict(s, model=detector)) for n, s in on.items()}

    print_differences({model: figures(model, sets) for model in detectors})
    if "neopolyp" in sets:
        # Apart, since these stills already count towards the mean.
        small = {"neopolyp-small": with_small_polyps(sets["neopolyp"])}
        print_differences({model: figures(model, small) for model in detectors})


if __name__ == "__main__":
    compare(Path(sys.argv[1]), {model: model for model in sys.argv[2:]})
