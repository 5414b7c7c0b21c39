import json
from functools import partial

import pytest
import torch

from endocore.errors import InputError
from endocore.io.files import atomic_path, safe_name
from endocore.io.outputs import new_folder
from endocore.models.backbones import create_backbone
from endocore.models.folder import ModelCard, read_card, read_weights, save_model
from endocore.runtime import StoredNetwork


class Card(ModelCard):
    kind: str = "toy"


@pytest.fixture
def folder(tmp_path):
    save_model(tmp_path, Card(), {"weight": torch.ones(1, 2)})
    return tmp_path


def edit_card(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_an_oversized_card_is_refused_unread(tmp_path):
    with (tmp_path / "model.json").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read_card(tmp_path, ModelCard)


def test_replacing_a_model_leaves_one_set_of_weights(folder):
    save_model(folder, Card(), {"weight": torch.zeros(1, 2)})
    assert read_weights(folder, read_card(folder, Card))["weight"].sum() == 0
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"kind": "other"}, "not the card of a toy"),
        ({"weights_sha256": "../../secret"}, "weights_sha256"),
    ],
)
def test_foreign_cards_are_refused(folder, changes, message):
    edit_card(folder, **changes)
    with pytest.raises(InputError, match=message):
        read_card(folder, Card)


def test_changed_weights_are_refused(folder):
    (path,) = folder.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    with pytest.raises(InputError, match="damaged"):
        read_weights(folder, read_card(folder, Card))


@pytest.mark.parametrize("width", [3, 10**15])
def test_weights_of_another_network_are_refused_before_it_is_allocated(folder, width):
    build = partial(torch.nn.Linear, width, 1, bias=False)
    with pytest.raises(InputError, match="do not fit"):
        StoredNetwork(folder, read_card(folder, Card), build, {}, None).in_torch()


@pytest.mark.parametrize("name", ["hf-hub:someone/model", "local-dir:/tmp", "resnet5O"])
def test_only_timm_names_are_backbones(name):
    with pytest.raises(InputError, match="not one of timm's models"):
        create_backbone(name, pretrained=False)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_path(path) as hidden:
        hidden.write_text("half")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("table.csv", "old")]


def test_safe_names_stay_inside_and_apart():
    names = [safe_name(text) for text in ("../a", "..\\a", "/a", "_a", "")]
    assert len(set(names)) == 5
    assert not any(set(name) & set("./\\") for name in names)


def test_new_folders_are_never_reused(tmp_path):
    made = [new_folder(None, tmp_path / "demo").name for _ in range(3)]
    assert made == ["demo", "demo-2", "demo-3"]
    with pytest.raises(InputError, match="not empty"):
        new_folder(tmp_path, tmp_path / "demo")
