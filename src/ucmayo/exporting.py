"""`ucmayo export`: a scorer's two classifiers as ONNX files that other programs can run."""

from pathlib import Path

from endocore.errors import InputError
from endocore.runtime.exporting import Export, export_onnx
from ucmayo.inference import stored_classifier
from ucmayo.model import find_model, read_scorer


def export(out: str | Path, *, model: str | Path | None = None) -> list[Export]:
    """Write `informative.onnx` and `mayo.onnx` into `out`, and check each against torch."""
    if Path(out).suffix.lower() == ".onnx":
        raise InputError(f"{out}: a scorer is two networks, so two files. Give --out a folder.")
    scorer = read_scorer(find_model(model))
    rule = scorer.card.rule.model_dump(mode="json")
    return [
        export_onnx(
            stored_classifier(scorer.folder / name, card),
            Path(out) / f"{name}.onnx",
            ["logits"],
            {"card": card.model_dump(mode="json", exclude={"trained_on"}), "rule": rule},
        )
        for name, card in scorer.classifiers.items()
    ]
