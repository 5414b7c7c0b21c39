"""`deep2 review --answers` as a function."""

from dataclasses import dataclass
from pathlib import Path

from deep2.metrics.review.answers import Counted, count_answers
from deep2.metrics.review.record import read_record
from deep2.reports import tables
from deep2.reports.review import FINDINGS_FILE, write_findings
from endocore.io.outputs import writing_result
from endocore.report import notebook_table


@dataclass(frozen=True)
class Findings(Counted):
    report: Path

    def _repr_html_(self) -> str:
        summary = self.summary
        title, rates = tables.describe_review(summary), tables.findings(summary["rates"])
        return notebook_table(title, *rates, summary["notes"], synthetic=summary["synthetic"])


def read_review(folder: str | Path, answers: str | Path, intervals: str = "patient") -> Findings:
    """Count the `answers` saved from the review in `folder`, and write the results there.

    They go to a subfolder named after the answers file. Results of other answers of that name move
    to `earlier` inside it.
    """
    counted = count_answers(read_record(Path(folder)), Path(answers), intervals)
    out = Path(folder) / f"findings-{Path(answers).stem}"
    with writing_result(out, inputs=[answers]) as staging:
        write_findings(counted, staging)
    return Findings(**vars(counted), report=out / FINDINGS_FILE)
