"""The documented way from videos and a readers' workbook to the trial's report, made small."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from support.colitis import guide_commands, ucmayo, ucmayo_json

from endocore.runtime import Runner, start
from ucmayo.models import classifier, video_grader
from ucmayo.training import features

TINY = ["backbone=test_resnet", "pretrained=false", "size=32", "min_informative_s=2", "frames=4"]
SMALL = ["folds=0", "val_share=0", *(f"videos.{key}" for key in [*TINY, "train.steps=25"])]


def quickly(stored, *_, **__):
    """Networks run in torch, which needs no tracing, and the filter passes every frame."""
    if stored.folder.name == "informative":
        return Runner(lambda _: [np.array([[0.0, 9]])], "torch", "fp32")
    return start(stored, "torch")


def test_the_walk_leads_from_videos_and_workbooks_to_the_trials_report(monkeypatch):
    for module in (classifier, video_grader, features):
        monkeypatch.setattr(module, "start", quickly)
    walk = guide_commands("From videos to the report", "In Python")
    smaller = [["--patients", 4, "--seconds", 4], SMALL, [], [], []]
    for command, options in zip(walk, smaller, strict=True):
        result = ucmayo(*command, *options)
        assert result.exit_code == 0, result.output
    found = json.loads(Path("study/report/trial.json").read_text())
    assert (found["synthetic"], found["measure"]) == (True, "severity")
    assert [row["patients"] for row in found["rates"]] == [2] * 6
    assert [row["missing"] for row in found["completeness"]] == [0, 0, 0, 1]
    assert {row["analysis"] for row in found["sensitivity"]} == {"observed"}
    analysed = pd.read_csv("study/report/analysed_visits.csv").dropna(subset="video_id")
    columns = ["video_id", "mayo", "severity"]
    assert (
        analysed[columns].values == pd.read_csv("study/scores/scores.csv")[columns].values
    ).all()
    assert "relied on most" in Path("study/scores/videos/T002-w0/report.html").read_text()
    assert 'href="../scores/videos/' in Path("study/agreement/report.html").read_text()
    by_readers = ucmayo_json(
        "trial", "study/trial.xlsx", "--baseline", "week 0", "--control", "drug"
    )
    assert by_readers["sites"][0]["ungradable"] == 1
