"""Labelled pictures in the layouts that users have, read into one table."""

import glob
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from endocore.account import accounting, leave_out
from endocore.config import Settings
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.files import check_names
from endocore.io.tables import (
    TableLike,
    find_table,
    keep_columns,
    read_table,
    resolve_path,
    table_name,
)
from endocore.patients import (
    SPLITS,
    check_patient_column,
    check_split_column,
    known_patients,
    look_alike_ids,
    patients_across_splits,
    split_name,
)
from endocore.video import IMAGE_SUFFIXES, parse_crop
from endocore.video.recordings import DOCUMENTS, is_hidden, shown_name
from ucmayo.rule import check_grades

Grade = Annotated[int, Field(ge=0, le=3)]


logger = logging.getLogger(__name__)

_BARE_GRADES = {"0", "1", "2", "3"}
_GRADE_FOLDER = re.compile(r"(?:mayo|mes|grade)[ _-]?([0-3])", re.IGNORECASE)
_QUALITY_FOLDER = re.compile(r"(non|not|un)?[ _-]?(?:informative|gradable)", re.IGNORECASE)
_LIMUC_FILE = re.compile(r"UC_patient_(\d+)_\d+")
_HYPERKVASIR_PREFIX = "ulcerative-colitis-grade-"

Rows = Iterator[dict[str, Any]]


_DEFAULTS = {
    "time_s": np.nan,
    "mayo": np.nan,
    "informative": np.nan,
    "patient_id": "",
    "split": "",
    "synthetic": False,
    "crop": "",
}


class Source(Settings):
    """Labelled pictures: a table, class folders, LIMUC, HyperKvasir, or plain gradable stills."""

    path: Path
    """The table of labels, or the set's folder."""
    format: Literal["auto", "table", "folders", "limuc", "hyperkvasir", "gradable"] = "auto"
    """The layout, where it is in doubt. `gradable` is any folder of good stills, for the
    informative classifier alone; `auto` never chooses it."""
    grades: dict[str, Grade | Literal["skip"]] = Field({})
    """For `folders` and `hyperkvasir`: the grade of each class name, or `skip`."""
    patient_level: PositiveInt | None = None
    """For `folders`: which folder is the patient's, counting from 1 and passing over classes and
    splits. It is 2 for `visit/patient/class`. Needed where a picture lies in several."""
    split: Literal["train", "val", "test"] | None = None
    """One split for all its pictures."""


def pictures_under(folder: Path, read: Iterable[Path] = ()) -> list[Path]:
    """The pictures in a folder and its subfolders, but for those already `read`.

    Files of other kinds enter the account.
    """
    # Unlike `Path.rglob`, this skips hidden files and follows linked folders.
    names = glob.glob("**/*", root_dir=folder, recursive=True)  # noqa: PTH207
    used = {file.resolve() for file in read}
    paths = [folder / name for name in sorted(names)]
    paths = [path for path in paths if not used or path.resolve() not in used]
    check_names(pictures := [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES])
    others = [
        p
        for p in paths
        if p.suffix.lower() not in IMAGE_SUFFIXES and not (p.is_dir() or is_hidden(p))
    ]
    for quiet, reason in ((False, "not a picture"), (True, "a document or table")):
        alike = (path for path in others if (path.suffix.lower() in DOCUMENTS) == quiet)
        leave_out("file", (shown_name(path, folder) for path in alike), reason, quiet=quiet)
    return pictures


def _split_of(folder: str) -> str:
    """The split that a folder such as `Test` or `val_set` names, if any."""
    return name if (name := split_name(folder)) in SPLITS else ""


def _limuc(source: Source, pictures: list[Path]) -> Rows:
    """Yield LIMUC's rows.

    The download holds each picture twice: by patient, and in the official split.

    A few names stand under two grades, so only name and grade together say which picture it is.
    """
    by_name: dict[tuple[str, str], dict[str, Any]] = {}
    splits: dict[tuple[str, str], set[str]] = defaultdict(set)
    strays, root = [], _split_of(source.path.resolve().name)
    for path in pictures:
        name, grade = _LIMUC_FILE.fullmatch(path.stem), _GRADE_FOLDER.fullmatch(path.parent.name)
        if not (name and grade):
            strays.append(path.name)
            continue
        row = {"path": path, "mayo": int(grade[1]), "patient_id": f"limuc-{name[1]}"}
        by_name.setdefault(key := (path.stem, grade[1]), row)
        parts = path.relative_to(source.path).parts
        named = ("test" if part.lower().startswith("test") else _split_of(part) for part in parts)
        splits[key] |= {root, *named} - {""}
    leave_out("file", strays, "not in LIMUC's layout")
    for key, row in by_name.items():
        # Its authors' scripts write `fold_N/train` and `fold_N/val`. Over all folds, none is `val`.
        is_val = splits[key] == {"val"}
        yield row | {"split": "test" if "test" in splits[key] else "val" if is_val else ""}


def _warn_of_unused(source: Source, names: Set[str], folders: Set[str]) -> None:
    for name in sorted(names - folders):
        hint = did_you_mean(name, folders)
        logger.warning("%s: `grades` names `%s`, which has no pictures%s", source.path, name, hint)


def _leave_out_skipped(source: Source, pictures: list[Path]) -> None:
    folders = sorted({shown_name(path.parent, source.path) for path in pictures})
    leave_out("file", folders, "in a class without a grade", len(pictures), quiet=True)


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
    skipped = [path for path, name in classes.items() if grades.get(name, "skip") == "skip"]
    _leave_out_skipped(source, skipped)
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


def _patient_of(path: Path, folders: list[str], source: Source) -> str:
    """The patient among a picture's `folders`, which are neither class nor split.

    Of several, the user must say which, since names cannot tell a visit or site from a patient.
    """
    if not folders:
        return ""
    if source.patient_level is None and len(folders) > 1:
        choices = " or ".join(
            f"`patient_level: {level}` for `{name}`" for level, name in enumerate(folders, 1)
        )
        raise InputError(
            f"{path}: more than one of its folders could be the patient's, and the wrong choice "
            f"would put one patient in both training and test. Beside `path`, set {choices}."
        )
    if (level := source.patient_level or 1) > len(folders):
        raise InputError(
            f"{path}: has no folder at `patient_level` {level}. Correct that, or list trees of "
            "different depths separately under `data`."
        )
    return folders[level - 1]


def _class_folders(source: Source, pictures: list[Path]) -> Rows:
    """Yield rows from [split/]class/[patient/]picture, or [split/]patient/class/picture."""
    chains = [path.relative_to(source.path).parts[:-1] for path in pictures]
    _warn_of_unused(source, source.grades.keys(), set().union(*chains))
    unsplit = [[name for name in chain if not _split_of(name)] for chain in chains]
    level, root = _level_of_bare_grades(source, unsplit), source.path.resolve().name
    skipped = []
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
        if row.get("mayo") == "skip":
            skipped.append(path)
        else:
            yield row | {"patient_id": _patient_of(path, folders, source)}
    _leave_out_skipped(source, skipped)


READERS: dict[str, Callable[[Source, list[Path]], Rows]] = {
    "limuc": _limuc,
    "hyperkvasir": _hyperkvasir,
    "folders": _class_folders,
    "gradable": lambda _, pictures: ({"path": path} for path in pictures),
}


def layout_of(pictures: list[Path]) -> str:
    if any(_LIMUC_FILE.fullmatch(path.stem) for path in pictures):
        return "limuc"
    is_hyperkvasir = any(path.parent.name.startswith(_HYPERKVASIR_PREFIX) for path in pictures)
    return "hyperkvasir" if is_hyperkvasir else "folders"


def _table(given: Path | pd.DataFrame) -> pd.DataFrame:
    path, folder = table_name(given), given.parent if isinstance(given, Path) else Path()
    optional = {"time_s": float, "mayo": int, "informative": bool, "synthetic": bool}
    table = read_table(
        given, {"path": str}, optional | {"patient_id": str, "split": str, "crop": str}
    )
    if "mayo" not in table and "informative" not in table:
        raise InputError(f"{path}: no column `mayo` or `informative`. Add at least one.")
    if table.empty:
        return table
    check_patient_column(table, path)
    check_split_column(table, path)
    table = keep_columns(table, ["path", *_DEFAULTS], path)
    if "mayo" in table:
        if "informative" in table:
            table["mayo"] = table["mayo"].where(table["informative"].fillna(True))
        check_grades(table["mayo"], table["path"], path)
    try:
        for crop in set(table.get("crop", ())) - {""}:
            parse_crop(crop)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    files = {written: resolve_path(folder, written) for written in table["path"].unique()}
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
    layout: str = source.format
    table = source.path if source.path.is_file() else None
    if not table and layout in ("auto", "table"):
        table = find_table(source.path, "labels")
    if table:
        _refuse_grades(source, "table")
        labels = _table(table)
        if source.path.is_dir():
            spare = pictures_under(source.path, read=[table, *labels["path"].unique()])
            leave_out("file", (shown_name(p, source.path) for p in spare), f"not in {table.name}")
        return labels
    if layout == "table":
        raise InputError(f"{source.path}: has no labels.csv. Give the table's own path.")
    pictures = pictures_under(source.path)
    layout = layout_of(pictures) if layout == "auto" else layout
    if layout in ("limuc", "gradable"):
        _refuse_grades(source, layout)
    return pd.DataFrame(READERS[layout](source, pictures))


def _spread(labels: pd.DataFrame, column: str, within: str) -> pd.Series:
    """Give a value that some rows of a group state to all of them, or refuse if they disagree."""
    stated = labels[column].mask(labels[column] == "").groupby(labels[within], sort=False)
    torn = labels[stated.transform("nunique") > 1]
    if len(torn):
        raise InputError(
            f"{torn.index[0][0]}: more than one `{column}` for the `{within}` "
            f"{some_of(torn[within].unique())}, so the same patient could be in both training and "
            "test. Keep one each."
        )
    return stated.transform("first").fillna("")


def _complete(source: Source, labels: pd.DataFrame) -> pd.DataFrame:
    labels = labels.reindex(columns=["path", *_DEFAULTS]).astype(object).fillna(_DEFAULTS)
    labels = labels.astype({"path": str} | {name: type(value) for name, value in _DEFAULTS.items()})
    if source.format != "gradable":
        unlabelled = labels["mayo"].isna() & labels["informative"].isna()
        names = labels["path"][unlabelled].unique()
        leave_out("row", names, f"no label in {source.path.name}", int(unlabelled.sum()))
        labels = labels[~unlabelled]
    if labels.empty:
        raise InputError(
            f"{source.path}: holds no labelled pictures. Unpack it, or check the path."
        )
    splits = labels["split"].map(split_name)
    if len(unknown := labels["split"][~splits.isin(["", *SPLITS])].unique()):
        raise InputError(
            f"{source.path}: unknown `split` {some_of(unknown)}. Use train, val or test."
        )
    patients, notes = known_patients(labels["patient_id"])
    labels = labels.assign(patient_id=patients)
    for note in notes:
        logger.warning("%s: %s", source.path, note)
    if not (labels["patient_id"] != "").groupby(labels["path"]).any().all():
        logger.warning(
            "%s: files without a patient count as one patient each. Where a patient has several, "
            "held-out figures will be too good.",
            source.path,
        )
    return labels.assign(
        split=source.split or splits, mayo=labels["mayo"].mask(labels["informative"] == 0)
    )


def _labels_of(given: Source | TableLike) -> tuple[str, pd.DataFrame]:
    """A source's name and its completed labels."""
    source = given if isinstance(given, Source) else Source(path=Path(table_name(given)))
    labels = _table(given) if isinstance(given, pd.DataFrame) else _read_source(source)
    return str(source.path), _complete(source, labels)


def load_labels(
    *sources: Source | TableLike, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read labelled pictures as training does. A patient id means the same in every source.

    A DataFrame's paths start at the working folder.

    The columns are `path`, `time_s` (NaN for a still), `mayo` and `informative` (NaN if not
    stated), `patient_id`, `split` (empty where training may choose), `synthetic` and `crop` (empty
    where the endoscope's picture is searched for).
    """
    with accounting(columns):
        read = list(map(_labels_of, sources))
    labels = pd.concat([table for _, table in read], keys=[name for name, _ in read])
    patients = _spread(labels, "patient_id", within="path")
    names = labels.index.get_level_values(0)
    for fault in look_alike_ids(some_of(names.unique()), patients):
        raise InputError(fault)
    labels["patient_id"] = patients.mask(patients == "", labels["path"])
    for fault in patients_across_splits(labels.assign(source=names, patient_id=patients)):
        raise InputError(fault)
    labels["split"] = _spread(labels, "split", within="patient_id")
    return labels.reset_index(drop=True)
