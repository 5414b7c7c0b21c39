"""`deep2 compare` as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from deep2.data import Dataset
from deep2.evaluation.one_detector import Evaluation, evaluate_predictions
from deep2.evaluation.sources import (
    BoxSource,
    Entry,
    named_entries,
    open_for,
    strike_used,
    videos_to_score,
)
from deep2.metrics.comparison import Compared, differences, disputed_boxes, disputed_polyps
from deep2.metrics.curve import filters_for
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.operating_point import Budget, OperatingPoint
from deep2.reports import comparison as reports
from deep2.reports import figures, tables
from deep2.reports.failures import check_limit
from endocore.account import accounting
from endocore.errors import InputError, some_of
from endocore.io.outputs import check_result, writing_result
from endocore.report import latex_table, markdown_table, notebook_table
from endocore.video import CropLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
# One value for every detector, or one for each: in their order, or by their names.
ForEach: TypeAlias = T | Sequence[T] | Mapping[str, T] | None
OWN = "own"


@dataclass(frozen=True, repr=False)
class Comparison(Compared[Evaluation]):
    """Several detectors' results on the same videos.

    evaluations: each detector's `Evaluation`, by its name.
    differences: for each pair, `first` minus `second` in each `measure`: the `difference` with its
        interval, and for sensitivities `only_first`, `only_second` and `p_value`.
    polyps: those that one detector found or localised and another did not, with the causes.
    boxes: the same for the true boxes of stills.
    alarms: every detector's false alarms.
    report: the path of `comparison.html`, if `out` was given.
    """

    report: Path | None = None
    inputs: Sequence[Path] = ()
    _whole: Dataset | None = None

    def _repr_html_(self) -> str:
        title = tables.describe_data(self.first)
        table = tables.detectors(self.evaluations)
        return notebook_table(title, *table, self.notes, synthetic=self.synthetic)

    def figure(self, name: str = "curve") -> "Figure":
        """`curve`, `precision_recall` or `froc`, with a line per detector, for matplotlib."""
        return figures.draw(name, self.evaluations, among=reports.FIGURES)

    def latex(self) -> str:
        """The detectors side by side, and their differences, as tables for a paper."""
        return reports.paper_tables(self, latex_table)

    def markdown(self) -> str:
        """The same tables as Markdown."""
        return reports.paper_tables(self, markdown_table)

    def save(
        self, folder: str | Path, pictures: int | None = None, uncovered: bool = False
    ) -> Path:
        """Write what `deep2 compare --out` does, and return the report's path.

        That is `comparison.html`, `.json`, `.tex` and `.md`, the figures `curves` and
        `precision_recall_curves` as SVG and PDF, and each table that has rows: `detectors.csv`,
        `differences.csv`, `frontiers.csv`, `precision_differences.csv`, `disputed_polyps.csv`,
        `disputed_boxes.csv` and `false_alarms.csv`.
        """
        check_limit(pictures)
        whole = self._whole or self.first.replay.timeline.dataset
        with writing_result(folder, inputs=self.inputs) as staging:
            reports.write_comparison(self, whole, staging, pictures, uncovered)
        return Path(folder) / reports.PAGE_FILE


def _for_each(option: str, given: ForEach[Any], names: Sequence[str]) -> dict[str, Any]:
    """An option's value for each detector."""
    if isinstance(given, Mapping):
        if unknown := given.keys() - set(names):
            named = some_of(sorted(unknown))
            raise InputError(f"`{option}` names {named}, but the detectors are {some_of(names)}.")
        return {name: given.get(name) for name in names}
    values: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if len(values) not in (1, len(names)):
        raise InputError(
            f"--{option} was given {len(values)} times for {len(names)} detectors. Give it once "
            "for all, or once for each in their order."
        )
    return dict(zip(names, values * len(names), strict=False))


def _fixed_point(
    name: str,
    source: BoxSource,
    protocol: Protocol,
    threshold: float | str | None,
    k: int | None,
    n: int | None,
) -> OperatingPoint | None:
    """The point that the user fixed for a detector, or `None` if it is to be chosen."""
    if threshold is None:
        return None
    if threshold == OWN:
        if point := source.given_point(None, k, n):
            return point
        raise InputError(f"{name} has no threshold of its own. Give a number as its --threshold.")
    try:
        score = float(threshold)
    except ValueError:
        raise InputError(
            f"The threshold of {name} is `{threshold}`. Give a score such as 0.5, or `{OWN}`."
        ) from None
    return source.given_point(score, k, n, protocol)


def compare(
    dataset: str | Path | Dataset,
    detectors: Sequence[Entry] | Mapping[str, Entry],
    *,
    split: str | None = None,
    threshold: ForEach[float | str | None] = None,
    k: ForEach[int | None] = None,
    n: ForEach[int | None] = None,
    protocol: str | Protocol = "deep2",
    merge_gap: float | None = None,
    budget: Budget | None = None,
    choose_on: str | None = None,
    prediction_format: str | None = None,
    vid_stride: int | None = None,
    crop: CropLike | None = None,
    out: str | Path | None = None,
    pictures: int | None = None,
    uncovered: bool = False,
    columns: Mapping[str, str] | None = None,
    **reading: Any,
) -> Comparison:
    """Compare stored predictions and any models that `evaluate` takes; a mapping names them.

    threshold, k, n: fixed operating points, as `evaluate` reads them. Give one value for all
        detectors, a list in their order, or a mapping by name. The threshold "own" stands for
        the point that is stored with a model.
    choose_on: the split on which detectors without a threshold get their best point within
        `budget`. By default val when test is scored and all cover val, else the scored videos.
    """
    entries = named_entries(detectors)
    check_limit(pictures)
    if len(entries) < 2:
        raise InputError("A comparison needs two or more detectors. For one, use `deep2 eval`.")
    protocol = find_protocol(protocol).changed(merge_gap_s=merge_gap)
    budget = protocol.with_its_limits(budget)
    names = list(entries)
    thresholds = _for_each("threshold", threshold, names)
    ks, ns = _for_each("k", k, names), _for_each("n", n, names)
    if choose_on and None not in thresholds.values():
        raise InputError("Both thresholds and a split to choose them on were given. Give one.")
    with accounting(columns) as account:
        whole = open_for(protocol, dataset, **reading).with_crop(crop)
        scored = videos_to_score(whole, split)
        sources = {
            name: BoxSource.of(whole, entries[name], prediction_format, vid_stride)
            for name in names
        }
        account.check_columns()
        inputs = [path for source in sources.values() for path in source.inputs]
        if out is not None:
            check_result(out, reports.FILES, inputs)
        fixed = {
            name: _fixed_point(name, sources[name], protocol, thresholds[name], ks[name], ns[name])
            for name in names
        }
        choosing = [sources[name] for name in names if not fixed[name]]
        if not choose_on and all(source.choosing_split(scored, protocol) for source in choosing):
            choose_on = "val"
        evaluations = {}
        for name, source in sources.items():
            notes = source.check_unseen(scored, asked_by_split=bool(split))
            point, filters = fixed[name], None if fixed[name] else filters_for(ks[name], ns[name])
            if choose_on and not point:
                point = source.choose_on(choose_on, budget, protocol, filters)
            evaluation = evaluate_predictions(
                scored,
                source.predictions(scored),
                point,
                protocol,
                budget,
                choose_among=() if choose_on else filters,
                notes=notes,
                detector=source.title,
                masks=source.masks.scored,
            )
            evaluations[name] = replace(
                evaluation, trained_on_scored_data=source.was_trained_on(scored), _whole=whole
            )
        strike_used(account, whole, inputs)
    evaluations = {
        name: replace(one, left_out=account.left_out) for name, one in evaluations.items()
    }
    comparison = Comparison(
        evaluations,
        differences(evaluations),
        disputed_polyps(evaluations),
        disputed_boxes(evaluations),
        account.left_out,
        inputs=inputs,
        _whole=whole,
    )
    if out is None:
        return comparison
    return replace(comparison, report=comparison.save(out, pictures, uncovered))
