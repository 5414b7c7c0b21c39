"""Hand-made frame tables, model folders without weights, and `ucmayo` called in-process."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from endocore.models.folder import write_card
from ucmayo.cli.main import app
from ucmayo.models.cards import ClassifierCard
from ucmayo.models.scorer import CLASSES, assemble


def ucmayo(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def ucmayo_json(*arguments):
    result = ucmayo(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def guide_commands(first_heading, next_heading):
    """The arguments of each `ucmayo` line between two headings of the guide."""
    guide = (Path(__file__).parents[2] / "docs/colitis.md").read_text("utf-8")
    text = guide[guide.index(f"## {first_heading}") : guide.index(f"## {next_heading}")]
    return [shlex.split(line) for line in re.findall(r"^ucmayo (.*)", text, re.MULTILINE)]


def grades_of(*counts):
    return np.repeat(np.arange(len(counts)), counts).tolist()


def write_frames(path, videos, step=1.0, **columns):
    """`videos` maps ids to a grade for each frame, `None` where it is not informative."""
    rows = [
        (video_id, round(index * step, 3), int(grade is not None), grade)
        for video_id, grades in videos.items()
        for index, grade in enumerate(grades)
    ]
    table = pd.DataFrame(rows, columns=["video_id", "time_s", "informative", "mayo"])
    table.astype({"mayo": "Int64"}).assign(**columns).to_csv(path, index=False)
    return path


def write_scores(path, mayo, **columns):
    table = pd.DataFrame({"video_id": [f"v{index}" for index in range(len(mayo))], "mayo": mayo})
    table.assign(**columns).to_csv(path, index=False)
    return path


def write_cards(folder, weights="a", **fields):
    for name, classes in CLASSES.items():
        about = {"backbone": "test_resnet", "size": 32, "weights_sha256": weights} | fields
        write_card(folder / name, ClassifierCard(classes=classes, **about))
    assemble(folder)
    return folder
