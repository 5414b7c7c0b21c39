"""`train`: from a config to a scorer's folder, with held-out figures and a report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from endocore.account import Account, LeftOut, accounting
from endocore.errors import InputError
from endocore.io.files import key_of, write_json
from endocore.models.folder import read_card, read_weights, save_model
from endocore.procedures.spans import read_exclusions
from endocore.report import notebook_table
from endocore.report.history import plot_history
from endocore.training import load_run_config, open_run
from endocore.training.run_folder import is_main_process
from ucmayo.api.migration import Release, begun_run, copies_as_begun, labels_as_begun
from ucmayo.data.labels import load_labels
from ucmayo.data.pictures import join_copies, load_pictures, without_copies
from ucmayo.data.scored_videos import read_scored_videos
from ucmayo.models.cards import ClassifierCard
from ucmayo.models.classifier import load_classifier
from ucmayo.models.scorer import CLASSES, STARTER, assemble
from ucmayo.reports.parts import findings_tables
from ucmayo.reports.training import learning_curve_figure, write_training_report
from ucmayo.rule import Share
from ucmayo.training.bags import BagReader
from ucmayo.training.config import SHIPPED, TrainConfig
from ucmayo.training.examples import make_examples
from ucmayo.training.features import FrozenBackbone, with_features
from ucmayo.training.fitting import build_network
from ucmayo.training.study import HeldOut, Study
from ucmayo.training.video_study import VideoStudy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class TrainResult:
    """A finished training run."""

    model: Path
    """The model folder."""
    report: Path
    """The page with the held-out figures."""
    findings: dict[str, HeldOut]
    """For each network that was trained: `informative`, `mayo` or `videos`. `metrics.json` holds
    the same."""
    synthetic: bool
    """Whether any of it rests on generated pictures."""
    left_out: list[LeftOut] = field(default_factory=list)
    """The files, rows and videos that were not used. `metrics.json` holds the same."""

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


def _plan(config: TrainConfig, release: Release | None) -> list[Study]:
    """Read and check everything, so that no fault in the second classifier waits for the first."""
    recipes = {name: recipe for name, recipe in config.recipes.items() if not recipe.reuse}
    if not recipes:
        return []
    if threads := max(recipe.train.threads or 0 for recipe in recipes.values()):
        cv2.setNumThreads(threads)
    labels = labels_as_begun(config.data, release) if release else load_labels(*config.data)
    frozen = {"mayo": FrozenBackbone(config.frozen_mayo)} if config.frozen_mayo else {}
    for name in recipes.keys() - frozen.keys():
        build_network(recipes[name], len(CLASSES[name]))
    labels, originals = (
        (labels, copies_as_begun(labels, release)) if release else join_copies(labels)
    )
    sizes = {recipe.size for recipe in recipes.values()}
    pictures = {size: load_pictures(labels, size) for size in sizes}
    pictures = {size: without_copies(read, originals) for size, read in pictures.items()}
    studies = [
        Study(name, recipe, make_examples(pictures[recipe.size], recipe), config, frozen.get(name))
        for name, recipe in recipes.items()
    ]
    for study in studies:
        study.check()
    return studies


def _plan_videos(config: TrainConfig) -> VideoStudy | None:
    if not (recipe := config.videos):
        return None
    videos = read_scored_videos(recipe.scores, recipe.folder, recipe.scale)
    ranges = read_exclusions([recipe.exclude] if recipe.exclude else [], set(videos["video_id"]))
    study = VideoStudy(recipe, videos, ranges, config, FrozenBackbone(recipe))
    study.check(videos)
    return study


def _run(study: Study) -> HeldOut | None:
    if study.frozen:
        examples = with_features(study.frozen, study.examples, study.config.feature_cache)
        study = replace(study, examples=examples)
    return study.run()


def _run_videos(study: VideoStudy) -> HeldOut:
    folder, backbone = study.config.out / "model" / "informative", study.backbone
    informative = load_classifier(folder, read_card(folder, ClassifierCard), backbone.runtime)
    reader = BagReader(study.recipe, study.card, informative, backbone, study.config.feature_cache)
    return study.run(reader.read(study.videos, study.ranges))


def train(
    config: TrainConfig | str | Path,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    columns: Mapping[str, str] | None = None,
) -> TrainResult:
    """Train the networks that a config names, as `ucmayo train` does.

    `config` is a file, a shipped config's name such as `no-gpu`, or a `TrainConfig`. With the first
    two, `overrides` such as `folds=5` change keys. `columns` maps our headings to the tables' own.
    """
    with accounting(columns) as account:
        return _train(config, overrides, resume, account)


def _train(
    config: TrainConfig | str | Path, overrides: Sequence[str], resume: bool, account: Account
) -> TrainResult:
    if not isinstance(config, TrainConfig) and not Path(config).is_file():
        config = {path.stem: path for path in SHIPPED.glob("*.yaml")}.get(str(config), config)
    is_papers = not isinstance(config, TrainConfig) and Path(config).name == "paper.yaml"
    config = load_run_config(TrainConfig, config, overrides, resume)
    # A resumed run keeps its rule, and one that an earlier release began keeps its splits.
    begun, release = begun_run(config.out) if resume else (None, None)
    if release == "0.1":
        config = config.model_copy(update={"share": Share.OWN})
    elif "share" not in config.model_fields_set and (begun or is_papers):
        config = config.model_copy(update={"share": begun.share if begun else Share.OWN})
    reused = {name: recipe.reuse / name for name, recipe in config.recipes.items() if recipe.reuse}
    cards = {name: read_card(folder, ClassifierCard) for name, folder in reused.items()}
    if (config.frozen_mayo or config.videos) and os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(
            "A grader with a frozen backbone trains in one process. Run without torchrun."
        )
    of_videos, studies = _plan_videos(config), _plan(config, release)
    account.check_columns()
    data_key = key_of(
        [card.weights_sha256 for card in cards.values()],
        [
            study.examples[["digest", "label", "patient_id", "split"]].to_numpy()
            for study in studies
        ],
        *([of_videos.data_key] if of_videos else []),
    )
    if not config.informative:
        reused["informative"] = STARTER / "informative"
        cards["informative"] = read_card(reused["informative"], ClassifierCard)
    synthetic = any(study.examples["synthetic"].any() for study in studies)
    synthetic |= any(card.synthetic for card in cards.values())
    synthetic |= bool(of_videos and of_videos.card.synthetic)
    model, report = config.out / "model", config.out / "report.html"
    free = ["share"] * (release == "0.1")
    with open_run(config.out, config, resume=resume, data_key=data_key, keyed=free):
        findings = {study.name: found for study in studies if (found := _run(study))}
        if is_main_process():
            for name, card in cards.items():
                save_model(model / name, card, read_weights(reused[name], card))
            if of_videos:
                findings["videos"] = _run_videos(of_videos)
            assemble(model, config.rule)
            for history in config.out.glob("*/*/metrics.csv"):
                plot_history(history.parent)
            summaries = {name: found.summary for name, found in findings.items()}
            write_json(
                config.out / "metrics.json",
                summaries
                | {"synthetic": synthetic, "left_out": list(map(asdict, account.left_out))},
            )
            write_training_report(report, studies, of_videos, findings, synthetic, account.left_out)
    return TrainResult(model, report, findings, synthetic, account.left_out)
