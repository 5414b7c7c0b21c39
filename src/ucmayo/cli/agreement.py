"""Commands that involve readers: `calibrate`, `eval`, `compare` and `corrections`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ucmayo
from endocore.cli.options import ColumnOption, JsonOption, parse_columns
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
    Path,
    typer.Option(
        help="A table of video_id and mayo, and optionally patient_id. More readers go under "
        "mayo_2 and mayo_3, or in rows of their own with a `reader`."
    ),
]
ScaleOption = Annotated[
    str | None,
    typer.Option(
        help="mayo, uceis, or a training config with a `videos.scale`. Default: mayo, or the scale "
        "of a --model that gives no Mayo score."
    ),
]
ReadingOption = Annotated[
    str,
    typer.Option(
        help="Which score counts when several readers scored a video. `2+1`: that of two readers "
        "who agree, and otherwise the third reader's. `adjudicator`: the third reader's wherever "
        "there is one. `median`: the middle score."
    ),
]


def print_agreements(agreements: Mapping[str, "Agreement"]) -> None:
    """Print a column for each, since a row of six intervals does not fit a terminal."""
    from ucmayo.reports.agreement_tables import agreement_table

    header, rows = agreement_table(agreements)
    for first in range(0, len(rows), 2):
        names, *figures = zip(*[header, *rows[first : first + 2]], strict=True)
        print_table(names, figures)


def print_evaluation(evaluation: "Evaluation", report: Path | None) -> None:
    from ucmayo.reports import agreement_tables as tables

    print_agreements(evaluation.agreements)
    corner = f"{evaluation.reference.capitalize()} \\ automatic"
    print_table(
        *tables.confusion_table(evaluation.agreement.confusion, evaluation.scale.label, corner)
    )
    print_table(*tables.grades_table(evaluation))
    header, rows = tables.disagreements_table(evaluation)
    if rows:
        stdout.print(
            f"Model and reader disagree on {len(rows)} of the videos. The largest differences:"
        )
        print_table(header[:5], [row[:5] for row in rows[:_MOST_DISAGREEMENTS]])
    if evaluation.match_either:
        stdout.print(
            "The model agrees with at least one of two readers in "
            f"{evaluation.match_either.percent()}"
        )
    rule = [evaluation.rule.explain()] if evaluation.rule else []
    print_notes(
        tables.worth_sentences(evaluation) + rule + evaluation.notes, evaluation.synthetic, report
    )


@app.command()
def calibrate(
    frames: FramesOption,
    readers: ReadersOption,
    model: WriterOption = None,
    share: ShareOption = None,
    min_informative: MinInformativeOption = None,
    folds: Annotated[int, typer.Option(help="Folds of the cross-validation, by patient.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same folds.")] = 0,
    store: Annotated[bool, typer.Option(help="Keep the thresholds in the model folder.")] = True,
    column: ColumnOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit the three thresholds to readers' video scores.

    Every combination of three whole percentages is tried. The one that agrees best with the
    readers, by quadratic kappa, is stored in the model folder. Agreement is cross-validated by
    patient for all three values of --share. By default the thresholds for `sustained` are stored,
    or those for `own` if the model uses the paper's rule.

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
        columns=parse_columns(column),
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
    scale: ScaleOption = None,
    reading: ReadingOption = "2+1",
    column: ColumnOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the agreement of automatic scores with readers.

    Videos that are ungradable, or lack one of the two scores, are left out and listed. With --out,
    it writes `report.html`, `metrics.json`, `paired_scores.csv`, `disagreements.csv`, `tables.tex`
    and `tables.md`.
    """
    result = ucmayo.evaluate(
        readers,
        frames=frames,
        scores=scores,
        scale=scale,
        model=model,
        thresholds=thresholds,
        share=share,
        min_informative_s=min_informative,
        reading=reading,
        columns=parse_columns(column),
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
    reading: ReadingOption = "2+1",
    column: ColumnOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure agreement without the informative filter, and at lower sampling rates.

    Make the table with `score --fps 30 --grade-all`. Each row of the result has the same thresholds
    and the same videos: those that can be graded in every row.
    """
    from ucmayo.reports.agreement_tables import comparison_table

    result = ucmayo.compare(
        frames,
        readers,
        rates=rate,
        model=model,
        thresholds=thresholds,
        share=share,
        min_informative_s=min_informative,
        reading=reading,
        columns=parse_columns(column),
        out=out,
    )
    if as_json:
        return print_json(result.summary)
    print_table(*comparison_table(result.arms))
    notes = ([result.rule.explain()] if result.rule else []) + result.notes
    return print_notes(notes, result.synthetic, out and out / "report.html")


@app.command()
def corrections(
    saved: Annotated[list[Path], typer.Argument(help="Files saved from reports, or their folder.")],
    frames: FramesOption,
    patients: Annotated[Path, typer.Option(help="Any table with video_id and patient_id.")],
    out: Annotated[Path, typer.Option(help="The table to write, such as corrected.csv.")],
    column: ColumnOption = None,
) -> None:
    """Turn the frame grades that readers saved on reports into training data.

    The table points at the recordings, which must stay where they were scored. Two files that
    differ on a frame are refused.
    """
    labels = ucmayo.collect_corrections(
        *saved, frames=frames, patients=patients, out=out, columns=parse_columns(column)
    )
    stdout.print(
        f"{out}: {len(labels)} frames of {labels['patient_id'].nunique()} patients. List it under "
        "`data` in a training config."
    )
