"""`deep2 data convert`: a dataset in another tool's format, with findings as boxes to correct."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from deep2.api.detect import recordings_to_detect
from deep2.data.box_origins import PROPOSED
from deep2.data.dataset import Dataset
from deep2.data.exports.coco import write_coco
from deep2.data.exports.folder import NAMES, write_export
from deep2.data.exports.native import table_names, write_native
from deep2.data.exports.record import COCO_FILE
from deep2.data.loading import DatasetSource, is_annotated, load_unannotated, open_dataset
from deep2.data.proposals import with_proposals
from deep2.operating_point import point_to_apply
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import check_unchanged
from deep2.predictions.reading import check_predictions, read_every_class
from deep2.predictions.stored import provenance_path, table_in
from endocore.account import accounting
from endocore.errors import InputError, did_you_mean
from endocore.io.outputs import check_result
from endocore.io.tables import TableLike

logger = logging.getLogger(__name__)

TARGETS = ("native", *NAMES)


def _target(out: Path, to: str | None) -> str:
    as_file = out.suffix.lower() == ".json"
    to = to.lower() if to else "coco" if as_file else "native"
    if to not in TARGETS:
        hint = did_you_mean(to, TARGETS) or f". Choose from {', '.join(TARGETS)}."
        raise InputError(f"Datasets cannot be written as `{to}`{hint}")
    if as_file and to != "coco":
        raise InputError(f"{out}: `{to}` is written as a folder. Name one with --out.")
    return to


def _with_findings(
    dataset: Dataset,
    name: object,
    found: Predictions,
    given: tuple[float | None, int | None, int | None],
) -> Dataset:
    # Predictions of a part of a video will do, since the rest is not taken for polyp-free.
    check_unchanged(name, found.provenance | {"parts": {}}, dataset)
    if (point := point_to_apply(found.alerting_point, *given)) is None:
        raise InputError(
            f"{name}: these predictions come with no threshold. Give --threshold, and optionally "
            "--k and --n."
        )
    both = with_proposals(dataset, found.of_polyps(dataset.labels, name).boxes, point)
    added = len(both.boxes) - len(dataset.boxes)
    logger.warning(
        "%s boxes are part of an alert at %s. They are added with the label `%s`.",
        f"{added:,}",
        point,
        PROPOSED,
    )
    return replace(both, synthetic=dataset.synthetic or bool(found.provenance.get("synthetic")))


def convert_dataset(
    path: DatasetSource | Dataset,
    out: str | Path,
    to: str | None = None,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    extract_frames: bool = False,
    *,
    predictions: TableLike | Predictions | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    columns: Mapping[str, str] | None = None,
) -> Path:
    """Write a dataset, or videos that nobody annotated, in one of `TARGETS`, and return where.

    to: by default `native`, or `coco` for an `out` that ends in .json.
    predictions: their findings are added as `proposed polyp`. The folder of `detect` will do.
    """
    out = Path(out)
    to, is_file = _target(out, to), out.suffix.lower() == ".json"
    if predictions is None and (threshold, k, n) != (None, None, None):
        raise InputError(
            "--threshold, --k and --n apply only to a detector's boxes. Give --predictions too."
        )
    folder = out.parent if is_file else out
    names = [out.name] if is_file else NAMES.get(to) or table_names(out)
    source = path.source if isinstance(path, Dataset) else path
    check_result(folder, names, [] if isinstance(source, Mapping) else [source])
    with accounting(columns) as account:
        if (
            not isinstance(path, str | Path)
            or format
            or is_annotated(Path(path))
            or (predictions is None and Path(path).is_dir())
        ):
            dataset = open_dataset(path, format=format, fps=fps, labels=labels)
        else:
            videos = recordings_to_detect([Path(path)], fps is not None)
            dataset = replace(load_unannotated(Path(path), videos, fps), labels=tuple(labels or ()))

        inputs = dataset.files()
        if isinstance(predictions, pd.DataFrame):
            predictions = read_every_class(predictions, dataset, prediction_format, vid_stride)
        if isinstance(predictions, Predictions):
            check_predictions("The predictions", predictions, dataset)
            dataset = _with_findings(dataset, "The predictions", predictions, (threshold, k, n))
        elif predictions is not None:
            file = table_in(Path(predictions))
            inputs += [file, provenance_path(file.absolute())]
            found = read_every_class(file, dataset, prediction_format, vid_stride)
            dataset = _with_findings(dataset, file, found, (threshold, k, n))

        account.check_columns()
        written = out / COCO_FILE if to == "coco" and not is_file else out
        if to == "native":
            write_native(dataset, out, inputs)
        elif to == "coco" and (is_file or out.resolve() == dataset.source.resolve()):
            write_coco(dataset, written, extract_frames, inputs)
        else:
            write_export(dataset, out, to, inputs, extract_frames)
    return written
