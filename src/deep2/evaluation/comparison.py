"""Several detectors on the same videos, each at its best point within one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deep2.data import Dataset
from deep2.data.loading import open_dataset
from deep2.detectors import Model, names_model
from deep2.evaluation.one_detector import Evaluation, evaluate_predictions
from deep2.evaluation.sources import Source, videos_to_score
from deep2.metrics.comparison import Compared, differences, disputed_boxes, disputed_polyps
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.operating_point import Budget
from deep2.predictions import Predictions
from deep2.reports import comparison as reports
from deep2.reports import figures, tables
from deep2.reports.failure_pictures import check_limit
from endocore.errors import InputError
from endocore.io.outputs import check_result, writing_result
from endocore.report import latex_table, markdown_table, notebook_table
from endocore.video import CropLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Entry = Model | Predictions


@dataclass(frozen=True, repr=False)
class Comparison(Compared[Evaluation]):
    """Several detectors' results on the same videos.

    evaluations: each detector's `Evaluation`, by its name.
    differences: for each pair, `first` minus `second` in each `measure`: the `difference` with its
        interval, and for sensitivities `only_first`, `only_second` and `p_value`.
    polyps: those that one detector found or localised and another did not, with the causes.
    boxes: the same for the true boxes of stills.
    report: the path of `comparison.html`, if `out` was given.
    """

    report: Path | None = None
    inputs: Sequence[Path] = ()

    def _repr_html_(self) -> str:
        title = tables.describe_data(self.first.summary)
        table = tables.detectors(self.summary["detectors"])
        return notebook_table(title, *table, self.notes, synthetic=self.synthetic)

    def figure(self, name: str = "curve") -> "Figure":
        """`curve` or `precision_recall`, with a line per detector, as a matplotlib figure."""
        return figures.draw(name, self.evaluations, among=reports.FIGURES)

    def latex(self) -> str:
        """The detectors side by side, and their differences, as tables for a paper."""
        return reports.paper_tables(self, latex_table)

    def markdown(self) -> str:
        """The same tables as Markdown."""
        return reports.paper_tables(self, markdown_table)

    def save(self, folder: str | Path, pictures: int | None = None) -> Path:
        """Write what `deep2 compare --out` does, and return the report's path.

        That is `comparison.html`, `.json`, `.tex` and `.md`, the figures `curves` and
        `precision_recall_curves` as SVG and PDF, and each table that has rows: `detectors.csv`,
        `differences.csv`, `frontiers.csv`, `precision_differences.csv`, `disputed_polyps.csv`
        and `disputed_boxes.csv`.
        """
        check_limit(pictures)
        with writing_result(folder, inputs=self.inputs) as staging:
            reports.write_comparison(self, staging, pictures)
        return Path(folder) / reports.PAGE_FILE


def _short_name(entry: Entry) -> str:
    if not isinstance(entry, str | Path):
        return getattr(entry, "__name__", type(entry).__name__)
    return str(entry).partition(".py:")[2] or Path(entry).stem


def _named(detectors: Sequence[Entry] | Mapping[str, Entry]) -> dict[str, Entry]:
    if isinstance(detectors, Mapping):
        return dict(detectors)
    short = [_short_name(entry) for entry in detectors]
    full = [
        str(Path(entry)) if isinstance(entry, str | Path) else f"{_short_name(entry)} {number}"
        for number, entry in enumerate(detectors, 1)
    ]
    for names in (short, full):
        if len(set(names)) == len(detectors):
            return dict(zip(names, detectors, strict=True))
    raise InputError("One detector was given twice. Give each of them once.")


def _source(
    dataset: Dataset, entry: Any, prediction_format: str | None, vid_stride: int | None
) -> Source:
    if names_model(entry):
        return Source(dataset, model=entry)
    return Source(
        dataset, predictions=entry, prediction_format=prediction_format, vid_stride=vid_stride
    )


def compare(
    dataset: str | Path | Dataset,
    detectors: Sequence[Entry] | Mapping[str, Entry],
    *,
    split: str | None = None,
    protocol: str | Protocol = "deep2",
    merge_gap: float | None = None,
    budget: Budget | None = None,
    choose_on: str | None = None,
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    crop: CropLike | None = None,
    out: str | Path | None = None,
    pictures: int | None = None,
    **reading: Any,
) -> Comparison:
    """Compare stored predictions and any models that `evaluate` takes; a mapping names them.

    To match the budget, every detector's point is chosen afresh on the same videos: the split
    `choose_on`, else val when test is scored and all cover val, else the scored videos.
    """
    entries = _named(detectors)
    check_limit(pictures)
    if len(entries) < 2:
        raise InputError("A comparison needs two or more detectors. For one, use `deep2 eval`.")
    protocol, budget = find_protocol(protocol).changed(merge_gap_s=merge_gap), budget or Budget()
    whole = open_dataset(dataset, **reading).with_crop(crop)
    scored = videos_to_score(whole, split)
    sources = {
        name: _source(whole, entry, prediction_format, vid_stride)
        for name, entry in entries.items()
    }
    inputs = [path for source in sources.values() for path in source.inputs]
    if out is not None:
        check_result(out, reports.FILES, inputs)
    if not choose_on and all(source.choosing_split(scored) for source in sources.values()):
        choose_on = "val"
    evaluations = {}
    for name, source in sources.items():
        notes = source.check_unseen(scored, asked_by_split=bool(split))
        point = source.choose_on(choose_on, budget, protocol, None) if choose_on else None
        evaluations[name] = evaluate_predictions(
            scored,
            source.predictions(scored),
            point,
            protocol,
            budget,
            choose_among=() if choose_on else None,
            notes=notes,
            detector=source.title,
        )
    disputed = disputed_polyps(evaluations), disputed_boxes(evaluations)
    comparison = Comparison(evaluations, differences(evaluations), *disputed, inputs=inputs)
    return comparison if out is None else replace(comparison, report=comparison.save(out, pictures))
