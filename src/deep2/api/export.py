"""`deep2 export`: a detector as one ONNX file that other programs can run."""

from dataclasses import replace
from pathlib import Path

from deep2.detectors.network import stored_detector
from deep2.models.card import DetectorCard, model_folder
from endocore.errors import InputError
from endocore.io.outputs import writing_result
from endocore.models.folder import read_card
from endocore.runtime.exporting import Export, export_onnx


def export(out: str | Path, *, model: str | Path | None = None) -> Export:
    """Write `out` and check it against torch. LSTM state is explicit inputs and outputs."""
    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: a detector is exported as one .onnx file. Change the name.")
    folder = model_folder(model)
    card = read_card(folder, DetectorCard)
    outputs = ["logits", "offsets", *(f"next_state_{s}" for s in card.model.memory_strides)]
    described = card.model_dump(
        mode="json", exclude={"trained_on": True, "operating_point": {"annotation_keys"}}
    )
    with writing_result(out.parent, [out.name]) as staging:
        stored = stored_detector(folder, card)
        written = export_onnx(stored, staging / out.name, outputs, {"card": described})
    return replace(written, path=out)
