"""`train`: from a config to a scorer's folder, with held-out figures and a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from endocore.config import load_config
from endocore.errors import InputError
from endocore.io.files import key_of, write_json
from endocore.models.folder import read_card, read_weights, save_model
from endocore.report import notebook_table
from endocore.report.history import plot_history
from endocore.training import load_run_config, open_run
from endocore.training.run_folder import is_main_process
from ucmayo.data.labels import load_labels
from ucmayo.data.pictures import find_copies, load_pictures, without_copies
from ucmayo.models.scorer import CLASSES, ClassifierCard, assemble
from ucmayo.reports.parts import findings_tables
from ucmayo.reports.training import learning_curve_figure, write_training_report
from ucmayo.rule import Share
from ucmayo.training.config import TrainConfig
from ucmayo.training.examples import make_examples
from ucmayo.training.fitting import build_network
from ucmayo.training.study import Findings, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class TrainResult:
    model: Path
    report: Path
    findings: dict[str, Findings]
    synthetic: bool

    def figure(self, classifier: str = "mayo") -> "Figure":
        """The learning curve."""
        found = self.findings.get(classifier)
        if not found or found.learning_curve is None:
            raise InputError(
                f"`{classifier}` has no learning curve. Set `learning_curve` to train one."
            )
        return learning_curve_figure(found.learning_curve)

    def _repr_html_(self) -> str:
        tables = (t for name, found in self.findings.items() for t in findings_tables(name, found))
        return "".join(notebook_table(*table, synthetic=self.synthetic) for table in tables)


def _plan(config: TrainConfig, by_content: bool) -> list[Study]:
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
    originals = find_copies(labels) if by_content else {}
    pictures = {size: without_copies(read, originals) for size, read in pictures.items()}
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
    is_papers = not isinstance(config, TrainConfig) and Path(config).name == "paper.yaml"
    config = load_run_config(TrainConfig, config, overrides, resume)
    # From before configs had a `share`: copies of `paper.yaml`, and runs that are now resumed.
    # Such a run also keeps the pictures that it began with.
    begun = config.out / "config.yaml"
    is_older_run = (
        resume
        and begun.is_file()
        and "share" not in load_config(TrainConfig, begun).model_fields_set
    )
    if is_older_run or (is_papers and "share" not in config.model_fields_set):
        config = config.model_copy(update={"share": Share.OWN})
    reused = {name: recipe.reuse / name for name, recipe in config.recipes.items() if recipe.reuse}
    cards = {name: read_card(folder, ClassifierCard) for name, folder in reused.items()}
    studies = _plan(config, by_content=not is_older_run)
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
    free = ["share"] * is_older_run
    with open_run(config.out, config, resume=resume, data_key=data_key, keyed=free):
        findings = {study.name: found for study in studies if (found := study.run())}
        if is_main_process():
            for name, card in cards.items():
                save_model(model / name, card, read_weights(reused[name], card))
            if len(config.recipes) == len(CLASSES):
                assemble(model, config.share)
            for history in config.out.glob("*/*/metrics.csv"):
                plot_history(history.parent)
            summaries = {name: found.summary for name, found in findings.items()}
            write_json(config.out / "metrics.json", summaries | {"synthetic": synthetic})
            write_training_report(report, studies, findings, synthetic)
    return TrainResult(model, report, findings, synthetic)
