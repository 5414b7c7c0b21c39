"""Commands that make models: `init`, `train`, `size-curve`, `cross-validate` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

import deep2
from endocore.cli.options import ColumnOption, JsonOption, UncoveredOption, parse_columns
from endocore.cli.terminal import print_json, print_table, stdout

app = typer.Typer()

ConfigOption = Annotated[Path, typer.Option(help="A YAML config; `deep2 init` writes some.")]
OverridesArgument = Annotated[
    list[str] | None, typer.Argument(help="Keys to change, such as train.lr=0.001.")
]
ResumeOption = Annotated[
    bool, typer.Option("--resume", help="Continue the run in `out` from its last checkpoint.")
]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to put them.")] = Path("configs/deep2"),
) -> None:
    """Copy the shipped training configs into a folder, and keep data out of git."""
    from endocore.project import copy_configs

    for path in copy_configs(Path(deep2.__file__).with_name("configs"), folder):
        stdout.print(str(path))


@app.command()
def train(
    config: ConfigOption,
    overrides: OverridesArgument = None,
    resume: ResumeOption = False,
    column: ColumnOption = None,
    uncovered: UncoveredOption = False,
) -> None:
    """Train a detector, and choose its threshold and filter on the validation videos.

    The model and a report go into the config's `out` folder, which must be empty unless you resume.
    """
    result = deep2.train(
        config, overrides or (), resume=resume, columns=parse_columns(column), uncovered=uncovered
    )
    stdout.print(f"Model: {result.model}" + (" (synthetic)" if result.card.synthetic else ""))
    for name, fact in result.facts.items():
        stdout.print(f"{name}: {fact}")
    stdout.print(f"Report: {result.report}")


@app.command()
def size_curve(
    config: ConfigOption,
    overrides: OverridesArgument = None,
    fraction: Annotated[
        list[float], typer.Option(help="A share of the training patients. Repeatable.")
    ] = [0.125, 0.25, 0.5, 1.0],  # noqa: B006 (Typer copies it)
    resume: ResumeOption = False,
    column: ColumnOption = None,
    uncovered: UncoveredOption = False,
) -> None:
    """Train on more and more of the patients, and plot how the validation results change."""
    curve = deep2.size_curve(
        config,
        overrides or (),
        fractions=fraction,
        resume=resume,
        columns=parse_columns(column),
        uncovered=uncovered,
    )
    print_table(list(curve.columns), curve.round(3).to_numpy(object))


@app.command()
def cross_validate(
    config: ConfigOption,
    overrides: OverridesArgument = None,
    folds: Annotated[
        int | None, typer.Option(help="How many groups to divide the patients into; 5 by default.")
    ] = None,
    leave_out: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Instead, hold out each value of a column, e.g. site."),
    ] = None,
    seeds: Annotated[
        int, typer.Option(help="Times to train each fold, each with another seed.")
    ] = 1,
    _resume: Annotated[bool, typer.Option("--resume", hidden=True)] = True,
    column: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train once for each fold, and score it on the patients held out.

    The config's train and val sources are pooled, and test splits stay untouched.

    Run it again to resume, or to add seeds.
    """
    from deep2.reports.training import cross_validation_table

    result = deep2.cross_validate(
        config,
        overrides or (),
        folds=folds,
        leave_out=leave_out,
        seeds=seeds,
        columns=parse_columns(column),
    )
    if as_json:
        print_json(result.summary)
        return
    header, rows, note = cross_validation_table(result.table)
    print_table(header, rows)
    stdout.print(note, f"Results: {result.folder}" + " (synthetic)" * result.synthetic, sep="\n")


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="By default a new folder under runs/.")] = None,
) -> None:
    """Generate synthetic videos, train on some and evaluate on others. Downloads nothing."""
    from deep2.reports.tables import results_table

    evaluation = deep2.run_demo(out)
    stdout.print("Synthetic results, on phantom videos that the model has not seen:")
    print_table(*results_table(evaluation))
    stdout.print(f"Report: {evaluation.report}")
