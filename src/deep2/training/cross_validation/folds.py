"""Which videos each fold of a cross-validation holds out, validates on and trains on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deep2.data import Dataset, patient_groups
from endocore.errors import InputError, some_of
from endocore.patients import folded, patient_folds
from endocore.patients.identifying import withheld_columns

VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Fold:
    """Each video's role: `train`, `val`, `held out` or `unused`."""

    name: str
    roles: pd.Series

    def part(self, pool: Dataset, role: str) -> Dataset:
        return pool.select(self.roles.index[self.roles == role])


def _described(pool: Dataset) -> pd.DataFrame:
    videos = pool.videos.set_index("video_id")
    rows = pd.DataFrame({"group": patient_groups(pool)}, videos.index)
    rows["boxed"] = rows.index.isin(pool.boxes["video_id"])
    rows["kind"] = 2 * rows["boxed"] + ~videos["still"]
    rows["free"] = videos["hold_out"].groupby(rows["group"]).transform("all")
    return rows


def _by_patient(pool: Dataset, rows: pd.DataFrame, count: int, seed: int) -> pd.Series:
    free = rows[rows["free"]]
    with_polyps = free["group"][free["boxed"]].nunique()
    if not 2 <= count <= with_polyps:
        raise InputError(
            f"{pool.source}: {with_polyps} patients with polyps can be held out. Give --folds a "
            "number from 2 up to that."
        )
    numbers = patient_folds(free["kind"], free["group"], count, seed) + 1
    return pd.Series(numbers, free.index).astype(str).reindex(rows.index, fill_value="")


def _by_column(pool: Dataset, column: str) -> pd.Series:
    """Each video's value, with `Oslo` and `oslo` in one spelling."""
    columns = {folded(str(name)): name for name in pool.videos.columns}
    if folded(column) not in columns:
        raise InputError(
            f"{pool.source}: no video has a `{column}`. Add that column to videos.csv, or give "
            f"each source a `site` in the config. Columns: {some_of(columns.values(), 20)}."
        )
    # Folds are named after its values, so a column of patients' names is refused.
    name = columns[folded(column)]
    withheld_columns(pool.videos[[name]], pool.videos["patient_id"], asked=[name])
    values = pool.videos[name].astype("string").fillna("").str.strip()
    values = values.groupby(values.map(folded)).transform("first")
    return values.astype(str).set_axis(pool.videos["video_id"])


def _validation_groups(rows: pd.DataFrame, seed: int) -> Iterator[int]:
    """A share of each kind of patient: with and without polyps, on video and on stills."""
    kinds = rows.groupby("group")["kind"].max()
    for _, groups in kinds.groupby(kinds):
        count = min(len(groups) - 1, int(np.ceil(VALIDATION_SHARE * len(groups))))
        yield from groups.sample(count, random_state=seed).index


def plan_folds(pool: Dataset, count: int, leave_out: str | None, seed: int) -> list[Fold]:
    """`count` folds by patient, or one for each value of a column that has polyps."""
    named = _by_column(pool, leave_out) if leave_out else None
    rows = _described(pool)
    values = _by_patient(pool, rows, count, seed) if named is None else named
    # A patient with several values is scored under the commonest, and trained on under none.
    votes = pd.DataFrame({"group": rows["group"], "value": values})[values != ""].value_counts()
    home = votes.sort_index().sort_values(kind="stable").reset_index().groupby("group")["value"]
    scored = rows["free"] & (values == rows["group"].map(home.last()))
    names = set(values[scored & (rows["boxed"] | (named is None))])
    if len(names) < 2:
        raise InputError(
            f"{pool.source}: fewer than two values of `{leave_out}` have polyps that can be held "
            "out. Name another column, or use --folds."
        )
    folds = []
    for name in sorted(names, key=lambda name: (len(name) * (named is None), name)):
        apart = rows["group"].isin(rows["group"][values == name])
        validating = set(_validation_groups(rows[rows["free"] & ~apart], seed))
        conditions = [scored & (values == name), apart, rows["group"].isin(validating)]
        roles = pd.Series(np.select(conditions, ["held out", "unused", "val"], "train"), rows.index)
        if not {"train", "val"} <= set(roles[rows["boxed"]]):
            raise InputError(
                f"{pool.source}: without fold `{name}`, too few patients with polyps are left to "
                "both train and validate on. Add data, or use more folds."
            )
        folds.append(Fold(name, roles))
    return folds
