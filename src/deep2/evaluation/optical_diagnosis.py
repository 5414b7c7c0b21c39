"""`deep2 eval-types` as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from deep2.data import Dataset
from deep2.data.loading import open_dataset
from deep2.detectors import Model, names_model
from deep2.evaluation import calls as reading_calls
from deep2.evaluation.sources import BoxSource, Stored, named_entries, strike_used, videos_to_score
from deep2.metrics.optical_diagnosis import TypeResults, reader_differences, reader_results
from deep2.predictions import Predictions
from deep2.reports import optical_diagnosis as reports
from endocore.account import accounting
from endocore.errors import InputError, some_of
from endocore.io.outputs import check_result, writing_result
from endocore.io.tables import TableLike, is_table, read_table, table_name
from endocore.patients import folded
from endocore.report import latex_table, markdown_table, notebook_table

Calls: TypeAlias = Model | Stored


@dataclass(frozen=True, repr=False)
class TypeEvaluation(TypeResults):
    """The results of optical diagnosis. The page "Polyp types" defines each figure.

    summary: what `--json` prints.
    readers, groups: each one's figures, confusion matrix and verdicts on the standards.
    differences: the paired differences between them.
    calls: a row for each reader and polyp, with its `histology` and `call`.
    report: the path of `types.html`, if `out` was given.
    """

    report: Path | None = None
    inputs: Sequence[Path] = ()

    def _repr_html_(self) -> str:
        table = reports.readers_table(self)
        return notebook_table(reports.describe(self), *table, self.notes, synthetic=self.synthetic)

    def latex(self) -> str:
        """The tables for a paper. They need the `booktabs` package."""
        return reports.paper_tables(self, latex_table)

    def markdown(self) -> str:
        """The same tables as Markdown."""
        return reports.paper_tables(self, markdown_table)

    def save(self, folder: str | Path) -> Path:
        """Write what `deep2 eval-types --out` does, and return the report's path."""
        with writing_result(folder, inputs=self.inputs) as staging:
            reports.write_types(self, staging)
        return Path(folder) / reports.PAGE_FILE


def _is_table_of_calls(entry: Any) -> bool:
    if isinstance(entry, Predictions) or names_model(entry) or not is_table(entry):
        return False
    header = read_table(entry, {}, {"score": str, "call": str}).columns
    return "call" in header or "score" not in header


def _members(groups: Mapping[str, Sequence[str]], readers: Sequence[str]) -> dict[str, list[str]]:
    """Each group's readers, from names in which `*` stands for any text."""
    members: dict[str, list[str]] = {}
    for group, patterns in groups.items():
        if group in readers:
            raise InputError(f"The group `{group}` has a reader's name. Give it another.")
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            fitting = [
                r for r in readers if r == pattern or fnmatchcase(folded(r), folded(pattern))
            ]
            if not fitting:
                raise InputError(
                    f"--group {group}={pattern}: fits no reader. They are: {some_of(readers, 20)}."
                )
            members[group] = list(dict.fromkeys([*members.get(group, []), *fitting]))
    return members


def evaluate_types(
    polyps: TableLike | Dataset,
    calls: Calls | Sequence[Calls] | Mapping[str, Calls],
    *,
    neoplastic: Sequence[str],
    non_neoplastic: Sequence[str] = (),
    groups: Mapping[str, Sequence[str]] | None = None,
    high_confidence: float | None = None,
    rectosigmoid: Sequence[str] = (),
    threshold: float = 0,
    abstain_below: float = 0,
    split: str | None = None,
    prediction_format: str | None = None,
    out: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    **reading: Any,
) -> TypeEvaluation:
    """Score endoscopists' and models' calls of each polyp's type against its histology.

    polyps: a dataset, or a table with `polyp_id`, `histology` and perhaps `video_id`,
        `patient_id`, `size_mm` and `location`.
    calls: one or more of: a table with `polyp_id`, `call` and perhaps `video_id`, `reader` and
        `confidence`; stored boxes with a `label`; a model that gives classes. A mapping names them.
    neoplastic: the histologies and calls that are neoplastic.
    non_neoplastic: calls that are not, and that are no histology either.
    groups: readers to pool, such as `{"experts": ["expert-*"]}`.
    high_confidence: the least numeric confidence, or pooled probability, that counts as high.
    rectosigmoid: the values of `location` that lie there, where their names leave doubt.
    threshold: the least score of a box that votes.
    abstain_below: a model abstains where its pooled probability is lower.
    reading: `format`, `fps` and `labels`, as `load_dataset` takes them.
    """
    neoplastic = [neoplastic] if isinstance(neoplastic, str) else neoplastic
    if not (0 <= threshold <= 1 and 0 <= abstain_below <= 1):
        raise InputError("--threshold and --abstain-below are between 0 and 1. Give 0.8 for 80%.")
    entries = named_entries(calls if isinstance(calls, list | tuple | Mapping) else [calls])
    given = [Path(one) for one in (polyps, *entries.values()) if isinstance(one, str | Path)]
    inputs = list(filter(Path.is_file, given))
    if out is not None:
        check_result(out, reports.FILES, inputs)

    with accounting(columns) as account:
        whole = scored = None
        if isinstance(polyps, Dataset) or not is_table(polyps):
            whole = open_dataset(polyps, **reading)
            scored, source = videos_to_score(whole, split), str(whole.source)
            listed, notes = reading_calls.polyps_of_dataset(whole), list(whole.notes)
        elif split:
            raise InputError(
                f"{table_name(polyps)}: a table of polyps has no splits. Leave out --split, and "
                "list only the polyps to score."
            )
        else:
            (listed, notes), source = reading_calls.polyps_of_table(polyps), table_name(polyps)
        listed = reading_calls.described(listed, source, rectosigmoid, notes)

        parts, synthetic, is_flattered = [], bool(whole and whole.synthetic), False
        for title, entry in entries.items():
            if _is_table_of_calls(entry):
                parts.append(
                    reading_calls.calls_of_table(entry, title, listed, high_confidence, notes)
                )
                continue
            if not (whole and scored):
                raise InputError(
                    f"{title}: boxes can be matched to polyps only in a dataset. Give the dataset "
                    f"in place of {source}, or a table with the columns `polyp_id` and `call`."
                )
            boxes = BoxSource.of(whole, entry, prediction_format, every_class=True)
            notes += boxes.check_unseen(scored, asked_by_split=bool(split))
            is_flattered |= boxes.was_trained_on(scored)
            found = boxes.predictions(scored)
            synthetic |= bool(found.provenance.get("synthetic"))
            limits = threshold, high_confidence, abstain_below
            parts.append(reading_calls.calls_of_boxes(found, title, scored, listed, *limits))
        total = len(listed)
        if scored:
            listed = listed[listed["video_id"].isin(scored.videos["video_id"])]
        table = reading_calls.judged(pd.concat(parts), listed, neoplastic, non_neoplastic)
        if whole:
            strike_used(account, whole, inputs)

    readers = table["reader"].unique().tolist()
    members = _members(groups or {}, readers)
    if other_names := table["reader"][~table["is_comparable"]].unique().tolist():
        notes.append(
            f"The calls of {some_of(other_names)} use other names than the histologies do, so "
            "accuracy over all classes cannot be given."
        )
    named = set(map(folded, [*table["call"].unique(), *non_neoplastic]))
    rest = table["histology"][~table["is_neoplastic"]].unique()
    if len(rest) > 1 and (uncalled := [name for name in rest if folded(name) not in named]):
        notes.append(
            f"The histology {some_of(uncalled, 20)} counts as not neoplastic, and no call names "
            "it. Add it to --neoplastic if it is, or empty the cell if the polyp has no result."
        )
    if table["is_diminutive"].notna().any():
        known = table["is_confident"].notna().groupby(table["reader"], sort=False).any()
        if not known.all():
            notes.append(
                f"The standards are for confident calls. No confidence is known for "
                f"{some_of(known.index[~known])}, so all their calls count."
            )
    result = TypeEvaluation(
        readers=[reader_results(name, table[table["reader"] == name]) for name in readers],
        groups=[reader_results(n, table[table["reader"].isin(of)]) for n, of in members.items()],
        members=members,
        differences=reader_differences(table, members),
        calls=table,
        neoplastic=list(neoplastic),
        polyps_given=total,
        polyps_in_other_splits=total - len(listed),
        trained_on_scored_data=is_flattered,
        synthetic=synthetic,
        notes=list(dict.fromkeys(notes)),
        left_out=account.left_out,
        inputs=inputs,
    )
    return result if out is None else replace(result, report=result.save(out))
