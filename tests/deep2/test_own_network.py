import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.detectors import write_config
from support.squares import square_stills

import deep2
from endocore.errors import InputError

pytestmark = pytest.mark.slow


class BrightSpot(torch.nn.Module):
    """Boxes the brightest pixels, and learns only how sure to be. `again` is tied to `sure`."""

    def __init__(self):
        super().__init__()
        self.sure = torch.nn.Linear(1, 1, bias=False)
        self.again = self.sure
        torch.nn.init.zeros_(self.sure.weight)

    def forward(self, images):
        found = []
        for image in images:
            y, x = torch.nonzero(image[1] > 0.7, as_tuple=True)
            box = [[x.min(), y.min(), x.max() + 1, y.max() + 1]] if len(x) else [[0, 0, 9, 9]]
            score = self.sure.weight.view(1).sigmoid() * (1 if len(x) else 0.1)
            found.append({"boxes": torch.tensor(box).float(), "scores": score})
        return found


def loss(network, images, targets):
    for image, target in zip(images, targets, strict=True):
        for (x1, y1, x2, y2), label in zip(target["boxes"].int(), target["labels"], strict=True):
            assert label == 1 and 0.7 < image[1, (y1 + y2) // 2, (x1 + x2) // 2] <= 1
    return -network.sure.weight.sum()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, network = tmp_path_factory.mktemp("own"), BrightSpot()
    data = square_stills(folder / "set", {"train": 6, "val": 4, "test": 4})
    config = write_config(folder, data, train={"keep": "last", "lr": 0.5}, mining={"rounds": 3})
    result = deep2.train(config, ["data.negatives=1"], network=network, loss=loss)
    assert network.sure.weight == 0
    return result, data


def test_a_module_gets_mining_and_an_operating_point(run):
    result, data = run
    assert list(result.facts)[:3] == ["Training", "Mining round 1", "Validation AP50"]
    assert (
        "before training)" in result.facts["Training"] and "Mining round 1" in result._repr_html_()
    )
    assert result.card.operating_point.threshold > 0.7
    assert "val-1: 0.0" in result.report.read_text()  # its false box on a polyp-free still
    summary = deep2.evaluate(data, model=result.detector()).summary
    assert summary["ap50"] == summary["frame_sensitivity"] == summary["frame_specificity"] == 1
    assert deep2.evaluate(data, model=result.detector(), split="val").summary[
        "chosen_on_scored_data"
    ]
    with pytest.raises(InputError, match="was trained on"):
        deep2.evaluate(deep2.load_dataset(data).split("train"), model=result.detector())


def test_a_stored_run_needs_its_module(run):
    result, data = run
    picture = data / "test-0.png"
    found = deep2.load_trained(result.model, BrightSpot())(picture)
    assert found.scores.tolist() == result.detector()(picture).scores.tolist()
    with pytest.raises(InputError, match="load_trained"):
        deep2.load_detector(result.model)
    with pytest.raises(InputError, match="do not fit"):
        deep2.load_trained(result.model, torch.nn.Linear(2, 2))


@pytest.mark.parametrize("scores", [[np.nan], [2.0], [0.5, 0.5]])
def test_nonsense_from_a_module_is_refused(run, scores):
    network = BrightSpot()
    network.forward = lambda images: [{"boxes": torch.ones(1, 4), "scores": torch.tensor(scores)}]
    with pytest.raises(InputError, match="must return"):
        deep2.load_trained(run[0].model, network)(run[1] / "test-0.png")


def test_the_manuals_faster_rcnn_trains(run, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
    code = re.findall("```python\n(.*?)```", page, re.DOTALL)[-1]
    assert len(code.splitlines()) < 40
    shutil.copytree(run[1], tmp_path / "my-videos")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code.replace("2000", "2").replace("SIZE = 256", "SIZE = 64"), names)
    assert names["evaluation"].summary["threshold"] == names["run"].card.operating_point.threshold
    assert "loss_objectness" in (tmp_path / "runs/faster-rcnn/metrics.csv").read_text()
