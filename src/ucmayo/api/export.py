"""`ucmayo export`: a scorer's networks as ONNX files that other programs can run."""

from dataclasses import replace
from pathlib import Path

from endocore.errors import InputError
from endocore.io.outputs import writing_result
from endocore.runtime.exporting import Export, export_onnx
from ucmayo.models.classifier import stored_classifier
from ucmayo.models.scorer import VIDEO, find_model, read_scorer
from ucmayo.models.video_grader import stored_video_grader


def export(out: str | Path, *, model: str | Path | None = None) -> list[Export]:
    """Write `informative.onnx`, and `mayo.onnx` or `video.onnx`, each checked against torch."""
    if Path(out).suffix.lower() == ".onnx":
        raise InputError(f"{out}: each network of a scorer is a file. Give --out a folder.")
    scorer = read_scorer(find_model(model))
    rule = scorer.card.rule.model_dump(mode="json")
    names = {name: f"{name}.onnx" for name in scorer.networks}
    private = {"trained_on", "patients", "signatures"}
    networks = {
        name: (stored_classifier(scorer.folder / name, card), ["logits"])
        for name, card in scorer.classifiers.items()
    }
    if scorer.video:
        stored = stored_video_grader(scorer.folder / VIDEO, scorer.video)
        networks[VIDEO] = stored, ["attention", "levels"]
    with writing_result(out, names.values()) as staging:
        exports = [
            export_onnx(
                stored,
                staging / names[name],
                outputs,
                {"card": stored.card.model_dump(mode="json", exclude=private), "rule": rule},
            )
            for name, (stored, outputs) in networks.items()
        ]
    return [replace(one, path=Path(out) / one.path.name) for one in exports]
