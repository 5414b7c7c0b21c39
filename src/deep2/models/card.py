"""The card of a detector's model folder, and the starter models in the package."""

from pathlib import Path
from typing import Any

from deep2.models.spec import ModelSpec
from deep2.operating_point import OperatingPoint
from endocore.errors import InputError, did_you_mean
from endocore.models.folder import ModelCard

STARTERS = {name: Path(__file__).parents[1] / name for name in ("starter", "starter-large")}


class DetectorCard(ModelCard):
    """A detector's `model.json`.

    `trained_on` holds hashes of the training videos' content and of their patients' ids.
    """

    kind: str = "polyp detector"
    model: ModelSpec
    preprocessing: str = "crop to the endoscope's picture, scale in proportion, centre on black"
    operating_point: OperatingPoint | None = None
    validation: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    trained_on: tuple[str, ...] = ()
    step: int | None = None  # of its last round of training, whose weights were kept


def model_folder(model: str | Path | None) -> Path:
    model = "starter" if model is None else model
    folder = STARTERS[str(model)] if model in STARTERS else Path(model).expanduser()
    if (
        not folder.exists()
        and folder.name == str(model)
        and (hint := did_you_mean(folder.name, STARTERS))
    ):
        raise InputError(f"{model}: no such model folder{hint}")
    return folder
