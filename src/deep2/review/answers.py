"""`deep2 review --answers` as a function."""

from dataclasses import dataclass
from pathlib import Path

from deep2.data import Dataset, load_dataset, write_native
from deep2.data.formats import native
from deep2.metrics.review.answers import Counted, classed_alarms, count_answers
from deep2.metrics.review.dataset import with_answers
from deep2.metrics.review.record import ReviewRecord, read_record
from deep2.reports import tables
from deep2.reports.review import FINDINGS_FILE, write_findings
from endocore.errors import InputError
from endocore.io.outputs import writing_result
from endocore.report import notebook_table


@dataclass(frozen=True)
class Findings(Counted):
    """`dataset` is the copy that holds the answers, if one was asked for."""

    report: Path
    dataset: Dataset | None = None

    def _repr_html_(self) -> str:
        summary = self.summary
        title, rates = tables.describe_review(summary), tables.findings(summary["rates"])
        return notebook_table(title, *rates, summary["notes"], synthetic=summary["synthetic"])


def _reviewed(folder: Path, review: ReviewRecord, given: str | Path | Dataset | None) -> Dataset:
    if isinstance(given, Dataset):
        return given
    if given is None and not (review.dataset and (folder / review.dataset).exists()):
        raise InputError(
            f"{folder}: does not lead to the dataset that was reviewed. Name it with --dataset."
        )
    path = given or (folder / review.dataset).resolve()
    if native.recognises(Path(path)):
        return load_dataset(path, fps=review.reading.fps, labels=review.reading.labels)
    return load_dataset(path, **review.reading.model_dump())


def read_review(
    folder: str | Path,
    answers: str | Path,
    intervals: str = "patient",
    *,
    out: str | Path | None = None,
    dataset: str | Path | Dataset | None = None,
) -> Findings:
    """Count the `answers` saved from the review in `folder`, and write the results there.

    They go to a subfolder named after the answers file. Results of other answers of that name move
    to `earlier` inside it.

    out: a folder for a copy of the dataset with the answers as polyps and hard negatives.
    dataset: what to copy, if not the one that was reviewed, or if that has moved.
    """
    folder, answers = Path(folder), Path(answers)
    if dataset is not None and out is None:
        raise InputError("--dataset names what to copy with the answers. Give --out for the copy.")
    review = read_record(folder)
    counted, copy = count_answers(review, answers, intervals), None
    if out is not None:
        original = _reviewed(folder, review, dataset)
        if Path(out).resolve() == original.source.resolve():
            raise InputError(f"{out}: is an input of this job. Choose a new folder for --out.")
        copy = with_answers(original, review, classed_alarms(answers, review))
        write_native(copy, out, [answers])
        copy = load_dataset(out, labels=original.labels)
    results = folder / f"findings-{answers.stem}"
    with writing_result(results, inputs=[answers]) as staging:
        write_findings(counted, staging)
    return Findings(**vars(counted), report=results / FINDINGS_FILE, dataset=copy)
