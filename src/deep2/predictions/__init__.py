"""A detector's boxes, from this toolkit or any other."""

from deep2.predictions.reading import read_predictions
from deep2.predictions.stored import (
    PREDICTION_COLUMNS,
    Predictions,
    write_prediction_parts,
    write_predictions,
)

__all__ = [
    "PREDICTION_COLUMNS",
    "Predictions",
    "read_predictions",
    "write_prediction_parts",
    "write_predictions",
]
