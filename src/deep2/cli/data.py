"""`deep2 data`: check, split, convert, show and merge datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deep2.cli.options import (
    DatasetArgument,
    LabelsOption,
    PredictionFormatOption,
    VidStrideOption,
    column_options,
    dataset_options,
    point_options,
    with_options,
)
from endocore.account import accounting
from endocore.cli.options import CropOption, JsonOption, UncoveredOption
from endocore.cli.terminal import make_app, print_json, print_table, stdout

if TYPE_CHECKING:
    import pandas as pd

app = make_app("Check, split, convert, show and merge datasets.")

Seed = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same random choice.")
]


def _print_counts(counts: "pd.DataFrame") -> None:
    rows = counts.itertuples(index=False)
    print_table(
        [name.removesuffix("_frames") for name in counts],
        ([split or "(none)", *(f"{count:,}" for count in row)] for split, *row in rows),
    )


@app.command()
@with_options(dataset_options, column_options)
def check(
    dataset: DatasetArgument,
    json: JsonOption = False,
    **shared: Any,
) -> None:
    """List every problem of a dataset, or else count what it holds.

    Every command checks its dataset. This one also checks that each listed file exists, and that no
    picture or video has a copy in another split. It does not decode every frame.
    """
    from deep2.api.data import check_dataset

    result = check_dataset(dataset, **shared)
    synthetic = result.dataset.synthetic
    if json:
        splits = result.counts.to_dict("records")
        about = {"notes": result.dataset.notes, "synthetic": synthetic, "left_out": result.left_out}
        print_json({"splits": splits, "subgroup_columns": result.subgroup_columns, **about})
    else:
        _print_counts(result.counts)
        stdout.print("No problems found." + " The data is synthetic." * synthetic)


@app.command()
@with_options(column_options)
def split(
    dataset: Annotated[Path, typer.Argument(help="A native dataset.")],
    val: Annotated[float, typer.Option(help="The share of patients for validation.")] = 0.15,
    test: Annotated[float, typer.Option(help="The share of patients for testing.")] = 0.15,
    seed: Seed = 0,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Also reassign the patients who already have a split."),
    ] = False,
    labels: LabelsOption = None,
    **shared: Any,
) -> None:
    """Fill in the `split` column of videos.csv, patient by patient.

    Patients with and without polyps are divided in the same proportions. Patients who have copies
    of the same picture or video go into one split. Patients who have a split keep it, unless you
    give --overwrite. Each earlier table is kept, as videos.before-split.csv,
    videos.before-split-2.csv and so on.
    """
    from deep2.data import split_dataset

    _print_counts(split_dataset(dataset, val, test, seed, overwrite, labels, **shared))


@app.command()
@with_options(point_options, dataset_options, column_options)
def convert(
    dataset: Annotated[
        Path, typer.Argument(help="Any dataset; with --predictions, also unannotated videos.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder, or a .json file for COCO.")],
    to: Annotated[
        str | None,
        typer.Option(
            help="native, coco, yolo, cvat or label-studio; by default coco if --out is a .json "
            "file, and otherwise native."
        ),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            help="A detector's stored boxes, or the --out folder of `detect`. Its findings are "
            "added as boxes for you to correct."
        ),
    ] = None,
    extract_frames: Annotated[
        bool, typer.Option("--extract-frames", help="For COCO, save videos' whole frames.")
    ] = False,
    prediction_format: PredictionFormatOption = None,
    vid_stride: VidStrideOption = None,
    json: JsonOption = False,
    **shared: Any,
) -> None:
    """Write a dataset for a labelling tool or a trainer, or in the native format.

    A silent, upright H.264 MP4 with square pixels and a steady rate keeps its pictures for a
    labelling tool. Any other video is encoded as one, frame for frame, since the tool would count
    or stretch it differently. No exported video or picture has its source's metadata. A track ends
    at each gap, so no tool fills in a box that nobody drew.

    COCO and YOLO leave out frames that are ignored or show a polyp without its box, since a trainer
    would take them as polyp-free. YOLO also leaves out those between two appearances of a polyp,
    unless they are hard negatives. Left-out frames with a box go into images/unannotated. Without
    splits, about a fifth of the patients become YOLO's val.

    A .json file for --out is the COCO file alone, which keeps patients and splits. With
    --predictions, the boxes that alert at the point that detect used, else at the model's, become
    findings. --threshold, --k and --n set another point.
    """
    from deep2.api.convert import convert_dataset
    from deep2.data.exports.record import WHOLE_FRAMES

    shared |= {"prediction_format": prediction_format, "vid_stride": vid_stride}
    with accounting() as account:
        written = convert_dataset(
            dataset, out, to, extract_frames=extract_frames, predictions=predictions, **shared
        )
    if json:
        print_json({"written": str(written), "notes": [WHOLE_FRAMES], "left_out": account.left_out})
        return
    stdout.print(f"Wrote {written}")
    stdout.print(WHOLE_FRAMES)


@app.command()
@with_options(dataset_options, column_options)
def show(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(help="A .jpg or .png file.")] = Path("contact-sheet.jpg"),
    count: Annotated[int, typer.Option(help="How many frames to draw.")] = 24,
    seed: Seed = 0,
    crop: CropOption = None,
    uncovered: UncoveredOption = False,
    **shared: Any,
) -> None:
    """Draw sample frames with their boxes, to see that they line up."""
    from deep2.data import load_dataset
    from deep2.reports.contact_sheet import show_dataset

    with accounting():
        loaded = load_dataset(dataset, **shared).with_crop(crop)
        sheet = show_dataset(loaded, out, count, seed, uncovered=uncovered)
    stdout.print(f"Wrote {sheet}")


@app.command()
@with_options(dataset_options, column_options)
def merge(
    a: Annotated[Path, typer.Argument(help="The first reader's annotations.")],
    b: Annotated[Path, typer.Argument(help="The second reader's, of the same videos.")],
    out: Annotated[Path, typer.Option(help="The folder for the comparison and the result.")],
    decisions: Annotated[
        Path | None, typer.Option(help="The filled-in disagreements.csv, if not the one in --out.")
    ] = None,
    json: JsonOption = False,
    **shared: Any,
) -> None:
    """Compare two readers polyp by polyp, and merge them as a third reader decides."""
    from deep2.data import load_dataset
    from deep2.data.annotators import merge_annotations
    from endocore.stats import Estimate

    with accounting(shared.pop("columns")):
        first, second = (load_dataset(path, **shared) for path in (a, b))
        result = merge_annotations(first, second, out, decisions)
    found = result.agreement
    if json:
        print_json({**found, "undecided": result.undecided, "left_out": result.left_out})
        return
    rows = [
        ("Polyps found by both", found["both"]),
        ("Only by a", found["only_a"]),
        ("Only by b", found["only_b"]),
        ("Share found by both", Estimate(**found["found_by_both"]).text(1, percent=True)),
        ("Overlap of their frames", Estimate(found["mean_frame_overlap"]).text()),
        ("IoU of their boxes", Estimate(found["mean_box_iou"]).text()),
        ("Kappa for a polyp in view", Estimate(found["frame_kappa"]).text()),
    ]
    print_table(["Agreement" + " (synthetic)" * found["synthetic"], ""], rows)
    stdout.print(
        f"Undecided rows in {result.decisions_file}: {result.undecided}. Write a, b, both, neither "
        "or ignore under `decision`, then run this command again."
        if result.undecided
        else f"Wrote the merged dataset to {out}"
    )
