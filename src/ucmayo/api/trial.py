"""`analyse_trial`: from a table of visits and their scores to the trial's report."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from endocore.errors import InputError
from endocore.io.files import write_json
from endocore.io.outputs import writing_result
from endocore.io.tables import write_table
from endocore.report import notebook_table
from ucmayo.reports.trial import write_trial_report
from ucmayo.reports.trial_figures import changes_figure, differences_figure, rates_figure
from ucmayo.reports.trial_tables import endpoints_table
from ucmayo.trial.analysis import Analysis, analyse
from ucmayo.trial.scores import scored_visits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = {"rates": rates_figure, "differences": differences_figure, "changes": changes_figure}


@dataclass(frozen=True)
class Trial(Analysis):
    """A trial's endoscopic results. Each `low` and `high` bounds a 95% interval."""

    report: Path | None
    """The page to open, if any was written."""

    def figure(self, name: str = "rates") -> "Figure":
        """`rates`, `differences` or `changes`."""
        if name not in _FIGURES:
            raise InputError(f"No figure is named `{name}`. Use {', '.join(_FIGURES)}.")
        return _FIGURES[name](self)

    def _repr_html_(self) -> str:
        table = endpoints_table(self)
        return notebook_table("Endoscopic outcomes", *table, self.notes, synthetic=self.synthetic)


def analyse_trial(
    visits: str | Path,
    scores: str | Path | None = None,
    *,
    baseline: str,
    control: str,
    model: str | Path | None = None,
    out: str | Path | None = None,
) -> Trial:
    """Endoscopic improvement, remission and response by arm and visit, as `ucmayo trial`.

    - `visits`: a table of `video_id`, `patient_id`, `arm` and `visit`, and optionally `site` and
      `mayo`.
    - `scores`: a `scores.csv`. Without it, the table's own `mayo` is analysed.
    - `model`: the one that wrote `scores`, by which patients whom it has met are known.
    """
    analysis = analyse(scored_visits(visits, scores, model), str(baseline), str(control), visits)
    trial = Trial(**vars(analysis), report=None if out is None else Path(out) / "report.html")
    if out is not None:
        with writing_result(out, ["report.html"], [visits, scores or ""]) as staging:
            write_json(staging / "trial.json", trial.summary)
            for name, table in (trial.tables | {"analysed_visits": trial.visits}).items():
                write_table(staging / f"{name}.csv", table.assign(synthetic=int(trial.synthetic)))
            write_trial_report(staging, trial)
    return trial
