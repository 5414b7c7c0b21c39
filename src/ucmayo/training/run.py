"""`train`: from a config to a scorer's folder, with held-out figures and a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from endocore.config import load_config
from endocore.errors import InputError
from endocore.io.files import key_of, write_json
from endocore.models.folder import read_card, read_weights, save_model
from endocore.training import open_run
from endocore.training.run_folder import is_main_process
from ucmayo.config import TrainConfig
from ucmayo.datasets import load_labels
from ucmayo.model import CLASSES, ClassifierCard, assemble
from ucmayo.reports.training import write_training_report
from ucmayo.training.examples import make_examples
from ucmayo.training.fitting import build_network
from ucmayo.training.pictures import load_pictures
from ucmayo.training.study import Findings, Study


@dataclass(frozen=True)
class TrainResult:
    model: Path
    report: Path
    findings: dict[str, Findings]
    synthetic: bool


def _plan(config: TrainConfig) -> list[Study]:
    """Read and check everything, so that no fault in the second classifier waits for the first."""
    recipes = {name: recipe for name, recipe in config.recipes.items() if not recipe.reuse}
    if not recipes:
        return []
    if threads := max(recipe.train.threads or 0 for recipe in recipes.values()):
        cv2.setNumThreads(threads)
    labels = load_labels(*config.data)
    for name, recipe in recipes.items():
        build_network(recipe, len(CLASSES[name]))
    sizes = {recipe.size for recipe in recipes.values()}
    pictures = {size: load_pictures(labels, size) for size in sizes}
    studies = [
        Study(name, recipe, make_examples(pictures[recipe.size], recipe), config)
        for name, recipe in recipes.items()
    ]
    for study in studies:
        study.check()
    return studies


def train(
    config: TrainConfig | str | Path, overrides: Sequence[str] = (), *, resume: bool = False
) -> TrainResult:
    """Train the classifiers that a config names. `overrides` such as `folds=5` need a file."""
    if not isinstance(config, TrainConfig):
        config = load_config(TrainConfig, Path(config), overrides)
    elif overrides:
        raise InputError("Overrides apply to a config file. Change the `TrainConfig` itself.")
    reused = {name: recipe.reuse / name for name, recipe in config.recipes.items() if recipe.reuse}
    cards = {name: read_card(folder, ClassifierCard) for name, folder in reused.items()}
    studies = _plan(config)
    data_key = key_of(
        [card.weights_sha256 for card in cards.values()],
        [
            study.examples[["digest", "label", "patient_id", "split"]].to_numpy()
            for study in studies
        ],
    )
    synthetic = any(study.examples["synthetic"].any() for study in studies)
    synthetic |= any(card.synthetic for card in cards.values())
    model, report = config.out / "model", config.out / "report.html"
    with open_run(config.out, config, resume=resume, data_key=data_key):
        findings = {study.name: found for study in studies if (found := study.run())}
        if is_main_process():
            for name, card in cards.items():
                save_model(model / name, card, read_weights(reused[name], card))
            if len(config.recipes) == len(CLASSES):
                assemble(model)
            summaries = {name: found.summary for name, found in findings.items()}
            write_json(config.out / "metrics.json", summaries | {"synthetic": synthetic})
            write_training_report(report, studies, findings, synthetic)
    return TrainResult(model, report, findings, synthetic)
