"""Commands that involve readers: `calibrate`, `eval`, `compare` and `corrections`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ucmayo
from endocore.cli.options import JsonOption
from endocore.cli.terminal import print_json, print_table, stdout
from ucmayo.cli.options import (
    MinInformativeOption,
    OutOption,
    ShareOption,
    ThresholdsOption,
    WriterOption,
    print_notes,
)

if TYPE_CHECKING:
    from ucmayo.api.evaluate import Evaluation
    from ucmayo.evaluation.agreement import Agreement

app = typer.Typer()

_MOST_DISAGREEMENTS = 10

FramesOption = Annotated[Path, typer.Option(help="A frame table, as `score` writes it.")]
ReadersOption = Annotated[
    Path, typer.Option(help="A table of video_id, mayo, and optionally mayo_2, mayo_3, patient_id.")
]


def print_agreements(agreements: Mapping[str, "Agreement"]) -> None:
    """A column each, since a row of six intervals does not fit a terminal."""
    from ucmayo.reports.parts import agreement_table

    header, rows = agreement_table(agreements)
    for first in range(0, len(rows), 2):
        names, *figures = zip(*[header, *rows[first : first + 2]], strict=True)
        print_table(names, figures)


def print_evaluation(evaluation: "Evaluation", report: Path | None) -> None:
    from ucmayo.reports.parts import disagreements_table, grades_table

    print_agreements(evaluation.agreements)
    matrix = [[f"Mayo {grade}", *row] for grade, row in enumerate(evaluation.agreement.confusion)]
    print_table(["Reader \\ automatic", *(row[0] for row in matrix)], matrix)
    print_table(*grades_table(evaluation.grades))
    if len(apart := evaluation.disagreements):
        stdout.print(f"Model and reader disagree on {len(apart)}. The furthest apart:")
        header, rows = disagreements_table(apart.head(_MOST_DISAGREEMENTS))
        print_table(header[:5], [row[:5] for row in rows])
    if evaluation.match_either:
        stdout.print(f"Matches either reader: {evaluation.match_either.percent()}")
    rule = [evaluation.rule.describe()] if evaluation.rule else []
    print_notes(rule + evaluation.notes, evaluation.synthetic, report)


@app.command()
def calibrate(
    frames: FramesOption,
    readers: ReadersOption,
    model: WriterOption = None,
    share: ShareOption = None,
    min_informative: MinInformativeOption = None,
    folds: Annotated[int, typer.Option(help="Folds of the cross-validation, by patient.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Decides the folds.")] = 0,
    store: Annotated[bool, typer.Option(help="Keep the thresholds in the model folder.")] = True,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit the three thresholds to readers' video scores.

    Every triple of whole percentages is tried, and the one with the highest quadratic kappa is
    stored in the model folder. Both kinds of share are cross-validated by patient, and --share says
    which is stored.

    A calibration that is replaced stays there as `model.earlier.json`, `model.earlier-2.json` and
    so on. Copy one over `model.json` to restore it.
    """
    from ucmayo.evaluation.calibration import METHODS

    result = ucmayo.calibrate(
        frames,
        readers,
        model=model,
        share=share,
        min_informative_s=min_informative,
        folds=folds,
        seed=seed,
        store=store,
        out=out,
    )
    if as_json:
        return print_json(result.summary)
    print_agreements({METHODS[key]: one for key, one in result.agreement.items()})
    notes = result.notes + result.outcome
    return print_notes(notes, result.synthetic, out and out / "report.html")


@app.command("eval")
def evaluate(
    readers: ReadersOption,
    frames: Annotated[Path | None, typer.Option(help="A frame table to score.")] = None,
    scores: Annotated[
        Path | None, typer.Option(help="In place of --frames: a table of video_id and mayo.")
    ] = None,
    model: WriterOption = None,
    thresholds: ThresholdsOption = None,
    share: ShareOption = None,
    min_informative: MinInformativeOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the agreement of automatic Mayo scores with readers.

    Videos that are ungradable, or lack one of the two scores, are left out and listed. With --out,
    it writes `report.html`, `metrics.json`, `paired_scores.csv` and `disagreements.csv`.
    """
    result = ucmayo.evaluate(
        readers,
        frames=frames,
        scores=scores,
        model=model,
        thresholds=thresholds,
        share=share,
        min_informative_s=min_informative,
        out=out,
    )
    if as_json:
        return print_json(result.summary)
    return print_evaluation(result, out and out / "report.html")


@app.command()
def compare(
    frames: FramesOption,
    readers: ReadersOption,
    rate: Annotated[
        list[float] | None,
        typer.Option(help="Frames a second to test. Repeatable. Default: 30, 15, 5 and 1."),
    ] = None,
    model: WriterOption = None,
    thresholds: ThresholdsOption = None,
    share: ShareOption = None,
    min_informative: MinInformativeOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure agreement without the informative filter, and at lower sampling rates.

    Make the table with `score --fps 30 --grade-all`. Each row of the result has the same thresholds
    and the same videos: those that all rows can grade.
    """
    from ucmayo.reports.parts import comparison_table

    result = ucmayo.compare(
        frames,
        readers,
        rates=rate,
        model=model,
        thresholds=thresholds,
        share=share,
        min_informative_s=min_informative,
        out=out,
    )
    if as_json:
        return print_json(result.summary)
    print_table(*comparison_table(result.arms))
    notes = ([result.rule.describe()] if result.rule else []) + result.notes
    return print_notes(notes, result.synthetic, out and out / "report.html")


@app.command()
def corrections(
    saved: Annotated[list[Path], typer.Argument(help="Files saved from reports, or their folder.")],
    frames: FramesOption,
    patients: Annotated[Path, typer.Option(help="Any table with video_id and patient_id.")],
    out: Annotated[Path, typer.Option(help="The table to write, such as corrected.csv.")],
) -> None:
    """Turn the frame grades that readers saved on reports into training data.

    The table points at the recordings, which must stay where they were scored. Two files that
    differ on a frame are refused.
    """
    labels = ucmayo.collect_corrections(*saved, frames=frames, patients=patients, out=out)
    stdout.print(
        f"{out}: {len(labels)} frames of {labels['patient_id'].nunique()} patients. List it under "
        "`data` in a training config."
    )
