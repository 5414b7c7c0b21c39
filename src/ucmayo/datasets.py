"""Labelled pictures in the layouts that users have, read into one table.

Its columns are `path`, `time_s` (NaN for a still), `mayo` and `informative` (NaN if not stated),
`patient_id`, `split` ("" where training may choose) and `synthetic`.
"""

import glob
import logging
import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.tables import find_table, read_table, resolve_path
from endocore.video import IMAGE_SUFFIXES
from ucmayo.config import Source
from ucmayo.folds import check_patient_column
from ucmayo.rule import check_grades

logger = logging.getLogger(__name__)

_DEFAULTS = {
    "time_s": np.nan,
    "mayo": np.nan,
    "informative": np.nan,
    "patient_id": "",
    "split": "",
    "synthetic": False,
}
_SPLITS = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
_BARE_GRADES = {"0", "1", "2", "3"}
_GRADE_FOLDER = re.compile(r"(?:mayo|mes|grade)[ _-]?([0-3])", re.IGNORECASE)
_QUALITY_FOLDER = re.compile(r"(non|not|un)?[ _-]?(?:informative|gradable)", re.IGNORECASE)
_LIMUC_FILE = re.compile(r"UC_patient_(\d+)_\d+")
_HYPERKVASIR_PREFIX = "ulcerative-colitis-grade-"

Rows = Iterator[dict[str, Any]]


def _pictures(folder: Path) -> list[Path]:
    # Unlike `Path.rglob`, this skips hidden files and follows linked folders.
    names = glob.glob("**/*", root_dir=folder, recursive=True)  # noqa: PTH207
    paths = (folder / name for name in sorted(names))
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]


def _split_of(folder: str) -> str:
    """The split that a folder such as `Test` or `val_set` names, if any."""
    return _SPLITS.get(re.sub(r"[ _-]?sets?$", "", folder.lower()), "")


def _limuc(source: Source, pictures: list[Path]) -> Rows:
    """The download holds each picture twice: by patient, and in the official split."""
    by_name: dict[str, dict[str, Any]] = {}
    strays, all_test = [], _split_of(source.path.resolve().name) == "test"
    for path in pictures:
        name, grade = _LIMUC_FILE.fullmatch(path.stem), _GRADE_FOLDER.fullmatch(path.parent.name)
        if not (name and grade):
            strays.append(path.name)
            continue
        row = {"path": path, "mayo": int(grade[1]), "patient_id": f"limuc-{name[1]}"}
        first = by_name.setdefault(path.stem, row)
        if first["mayo"] != row["mayo"]:
            raise InputError(f"{path}: also filed as {first['path']}. Keep the right grade only.")
        parts = path.relative_to(source.path).parts
        if all_test or any(part.lower().startswith("test") for part in parts):
            first["split"] = "test"
    if strays:
        logger.warning("%s: left out, as not in LIMUC's layout: %s.", source.path, some_of(strays))
    yield from by_name.values()


def _warn_of_unused(source: Source, names: Set[str], folders: Set[str]) -> None:
    for name in sorted(names - folders):
        hint = did_you_mean(name, folders)
        logger.warning("%s: `grades` names `%s`, which has no pictures%s", source.path, name, hint)


def _hyperkvasir(source: Source, pictures: list[Path]) -> Rows:
    grades: dict[str, int | str] = {"1": 1, "2": 2, "3": 3}
    grades |= {name.removeprefix(_HYPERKVASIR_PREFIX): to for name, to in source.grades.items()}
    classes = {path: path.parent.name.removeprefix(_HYPERKVASIR_PREFIX) for path in pictures}
    colitis = {name for path, name in classes.items() if name != path.parent.name}
    if undecided := sorted(colitis - grades.keys()):
        example = ", ".join(f"{name}: skip" for name in undecided)
        raise InputError(
            f"{source.path}: HyperKvasir's classes {some_of(undecided)} lie between two grades. "
            f"Give each a grade or `skip` beside `path`, as in `grades: {{{example}}}`."
        )
    _warn_of_unused(source, grades.keys() - {"1", "2", "3"}, set(classes.values()))
    for path, name in classes.items():
        if grades.get(name, "skip") != "skip":
            yield {"path": path, "mayo": grades[name]}


def _class_of(name: str, source: Source) -> dict[str, Any] | None:
    if name in source.grades:
        return {"mayo": source.grades[name]}
    if grade := _GRADE_FOLDER.fullmatch(name):
        return {"mayo": int(grade[1])}
    if quality := _QUALITY_FOLDER.fullmatch(name):
        return {"informative": float(not quality[1])}
    return None


def _level_of_bare_grades(source: Source, chains: list[list[str]]) -> int | None:
    """The depth of folders named 0 to 3, judged on the whole tree: patients are numbered too."""
    bare = [chain for chain in chains if not any(_class_of(name, source) for name in chain)]
    columns = zip(*bare, strict=False)
    levels = [level for level, names in enumerate(columns) if set(names) <= _BARE_GRADES]
    if len(levels) > 1:
        raise InputError(
            f"{source.path}: two levels of folders are named 0 to 3. Name the grades' as `Mayo 2`."
        )
    return levels[0] if levels else None


def _class_folders(source: Source, pictures: list[Path]) -> Rows:
    """[split/]class/[patient/]picture, or [split/]patient/class/picture."""
    chains = [path.relative_to(source.path).parts[:-1] for path in pictures]
    _warn_of_unused(source, source.grades.keys(), set().union(*chains))
    unsplit = [[name for name in chain if not _split_of(name)] for chain in chains]
    level, root = _level_of_bare_grades(source, unsplit), source.path.resolve().name
    for path, chain, folders in zip(pictures, chains, unsplit, strict=True):
        classes = {name: label for name in folders if (label := _class_of(name, source))}
        if not classes and level is not None:
            classes = {folders[level]: {"mayo": int(folders[level])}}
        if not classes:
            raise InputError(
                f"{source.path}: {path.relative_to(source.path)} is not in a class folder such as "
                "`Mayo 2` or `non-informative`. Name its folder under `grades`, or set "
                "`format: gradable` for stills without grades. Folders named 0 to 3 count only "
                "if all the others on their level are too."
            )
        splits = [split for name in (root, *chain) if (split := _split_of(name))]
        row = {"path": path, "split": splits[-1] if splits else ""}
        for name, label in classes.items():
            if any(row.get(key, value) != value for key, value in label.items()):
                raise InputError(f"{path}: lies in two classes, {some_of(classes)}. Rename one.")
            row |= label
            folders.remove(name)
        if row.get("mayo") != "skip":
            yield row | {"patient_id": folders[0] if folders else ""}


def _table(path: Path) -> pd.DataFrame:
    optional = {"time_s": float, "mayo": int, "informative": bool, "synthetic": bool}
    table = read_table(path, {"path": str}, optional | {"patient_id": str, "split": str})
    if "mayo" not in table and "informative" not in table:
        raise InputError(f"{path}: no column `mayo` or `informative`. Add at least one.")
    if table.empty:
        return table
    check_patient_column(table, path)
    if "mayo" in table:
        if "informative" in table:
            table["mayo"] = table["mayo"].where(table["informative"].fillna(True))
        check_grades(table["mayo"], table["path"], path)
    files = {written: resolve_path(path.parent, written) for written in table["path"].unique()}
    if missing := [written for written, file in files.items() if not file.is_file()]:
        raise InputError(f"{path}: no file {some_of(missing)}. Paths start at the table's folder.")
    table["path"] = table["path"].map(files)
    timed = table["time_s"].notna() if "time_s" in table else pd.Series(False, table.index)
    stills = table["path"].map(lambda file: file.suffix.lower() in IMAGE_SUFFIXES)
    if len(untimed := table["path"][~stills & ~timed]):
        raise InputError(f"{path}: {untimed.iloc[0].name} is a video. Give its rows a `time_s`.")
    if "time_s" in table:
        table["time_s"] = table["time_s"].mask(stills)
    return table


def _refuse_grades(source: Source, layout: str) -> None:
    if source.grades:
        raise InputError(
            f"{source.path}: `grades` does not apply to the `{layout}` format. Remove it, or set "
            "`format: folders`."
        )


def _read_source(source: Source) -> pd.DataFrame:
    if not source.path.exists():
        raise InputError(
            f"{source.path}: no such file or folder. Put the data there, or add "
            "data.0.path=YOUR_FOLDER to the command."
        )
    layout, table = source.format, source.path if source.path.is_file() else None
    if not table and layout in ("auto", "table"):
        table = find_table(source.path, "labels")
    if table:
        _refuse_grades(source, "table")
        return _table(table)
    if layout == "table":
        raise InputError(f"{source.path}: has no labels.csv. Give the table's own path.")
    pictures = _pictures(source.path)
    if layout == "auto" and any(_LIMUC_FILE.fullmatch(path.stem) for path in pictures):
        layout = "limuc"
    if layout == "auto" and any(p.parent.name.startswith(_HYPERKVASIR_PREFIX) for p in pictures):
        layout = "hyperkvasir"
    if layout in ("limuc", "gradable"):
        _refuse_grades(source, layout)
    if layout == "gradable":
        return pd.DataFrame({"path": pictures})
    read = {"limuc": _limuc, "hyperkvasir": _hyperkvasir}.get(layout, _class_folders)
    return pd.DataFrame(read(source, pictures))


def _spread(labels: pd.DataFrame, column: str, within: str) -> pd.Series:
    """Give a value that some rows of a group state to all of them, or refuse if they disagree."""
    stated = labels[column].mask(labels[column] == "").groupby(labels[within], sort=False)
    torn = labels[stated.transform("nunique") > 1]
    if len(torn):
        raise InputError(
            f"{torn.index[0][0]}: more than one `{column}` for the `{within}` "
            f"{some_of(torn[within].unique())}, which would leak into the test. Keep one each."
        )
    return stated.transform("first").fillna("")


def _complete(source: Source) -> pd.DataFrame:
    labels = _read_source(source)
    labels = labels.reindex(columns=["path", *_DEFAULTS]).astype(object).fillna(_DEFAULTS)
    labels = labels.astype({"path": str} | {name: type(value) for name, value in _DEFAULTS.items()})
    if source.format != "gradable":
        unlabelled = labels["mayo"].isna() & labels["informative"].isna()
        if unlabelled.any():
            logger.info(
                "%s: %d rows have no label and are left out.", source.path, unlabelled.sum()
            )
        labels = labels[~unlabelled]
    if labels.empty:
        raise InputError(
            f"{source.path}: holds no labelled pictures. Unpack it, or check the path."
        )
    splits = labels["split"].str.lower().map(_SPLITS)
    if splits.isna().any():
        unknown = some_of(labels["split"][splits.isna()].unique())
        raise InputError(f"{source.path}: unknown `split` {unknown}. Use train, val or test.")
    if not (labels["patient_id"] != "").groupby(labels["path"]).any().all():
        logger.warning(
            "%s: files without a patient count as one patient each. Where a patient has several, "
            "held-out figures will be too good.",
            source.path,
        )
    return labels.assign(
        split=source.split or splits, mayo=labels["mayo"].mask(labels["informative"] == 0)
    )


def load_labels(*sources: Source | str | Path) -> pd.DataFrame:
    """Read labelled pictures. A patient id means the same patient in every source."""
    checked: Sequence[Source] = [
        s if isinstance(s, Source) else Source(path=Path(s)) for s in sources
    ]
    labels = pd.concat(map(_complete, checked), keys=[str(source.path) for source in checked])
    patients = _spread(labels, "patient_id", within="path")
    labels["patient_id"] = patients.mask(patients == "", labels["path"])
    labels["split"] = _spread(labels, "split", within="patient_id")
    return labels.reset_index(drop=True)
