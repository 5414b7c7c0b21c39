"""Predictions as a CSV or Parquet table, with their provenance in a JSON file beside it."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from endocore.errors import InputError
from endocore.io.files import atomic_path, file_digest, read_json, write_json
from endocore.io.tables import check_table_name, read_table, write_table

logger = logging.getLogger(__name__)

PREDICTION_COLUMNS: dict[str, type] = {"video_id": str, "frame": int}
PREDICTION_COLUMNS |= dict.fromkeys(["x1", "y1", "x2", "y2", "score"], float)


@dataclass(frozen=True, eq=False)
class Predictions:
    """boxes: `video_id`, `frame`, `x1`, `y1`, `x2`, `y2`, `score`, in pixels of the full frame.

    provenance: what is known of their origin: `model`, `runtime`, `precision`, `synthetic`,
        `videos` (the ids that were scored) and `notes` (rules that the reader applied).
    """

    boxes: pd.DataFrame
    provenance: dict[str, Any] = field(default_factory=dict)


def _provenance_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.provenance.json")


def is_foreign_table(path: Path) -> bool:
    return path.exists() and not _provenance_path(path).exists()


def write_predictions(path: str | Path, predictions: Predictions) -> None:
    write_prediction_parts(path, [predictions.boxes], predictions.provenance)


def write_prediction_parts(
    path: str | Path, parts: Iterable[pd.DataFrame], provenance: Mapping[str, Any]
) -> None:
    """Stream the boxes. The provenance holds the table's hash, so it vouches for no other."""
    path = Path(path)
    check_table_name(path)
    with atomic_path(path) as partial:
        write_table(partial, parts)
        record = {**provenance, "table_sha256": file_digest(partial)}
        write_json(_provenance_path(path), record)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _read_provenance(table: Path) -> dict[str, Any]:
    path = _provenance_path(table)
    if not path.is_file():
        return {}
    record = read_json(path)
    if not isinstance(record, dict) or not all(
        _is_texts(record.get(name, [])) for name in ("notes", "videos")
    ):
        raise InputError(f"{path}: not a record of provenance. Delete it.")
    if record.pop("table_sha256", None) == file_digest(table):
        return record
    logger.warning("%s changed after %s was written, which is left aside.", table, path.name)
    return {"synthetic": True} if record.get("synthetic") else {}


def read_stored(path: Path) -> Predictions:
    return Predictions(read_table(path, PREDICTION_COLUMNS, others=False), _read_provenance(path))
