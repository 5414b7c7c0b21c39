"""`ucmayo export`: a scorer's two classifiers as ONNX files that other programs can run."""

from dataclasses import replace
from pathlib import Path

from endocore.errors import InputError
from endocore.io.outputs import writing_result
from endocore.runtime.exporting import Export, export_onnx
from ucmayo.models.classifier import stored_classifier
from ucmayo.models.scorer import find_model, read_scorer


def export(out: str | Path, *, model: str | Path | None = None) -> list[Export]:
    """Write `informative.onnx` and `mayo.onnx` into `out`, and check each against torch."""
    if Path(out).suffix.lower() == ".onnx":
        raise InputError(f"{out}: a scorer is two networks, so two files. Give --out a folder.")
    scorer = read_scorer(find_model(model))
    rule = scorer.card.rule.model_dump(mode="json")
    names = {name: f"{name}.onnx" for name in scorer.classifiers}
    private = {"trained_on", "patients", "signatures"}
    with writing_result(out, names.values()) as staging:
        exports = [
            export_onnx(
                stored_classifier(scorer.folder / name, card),
                staging / names[name],
                ["logits"],
                {"card": card.model_dump(mode="json", exclude=private), "rule": rule},
            )
            for name, card in scorer.classifiers.items()
        ]
    return [replace(one, path=Path(out) / one.path.name) for one in exports]
