from pathlib import Path

import pytest

from endocore.errors import InputError
from endocore.project import copy_configs


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    (tmp_path / "a.yaml").write_text("steps: 1\n")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path


def test_copying_never_replaces_an_edited_config(shipped):
    copy, _ = copy_configs(shipped, Path("configs"))
    copy.write_text("steps: 2\n")
    with pytest.raises(InputError, match="other content"):
        copy_configs(shipped, Path("configs"))
    assert copy.read_text() == "steps: 2\n"


def test_private_folders_join_the_users_rules_once(shipped):
    own = b"caf\xe9/\r\ndata/*\n!data/README.md"
    Path(".gitignore").write_bytes(own)
    for _ in range(2):
        copy_configs(shipped, Path("configs"))
    added = Path(".gitignore").read_bytes().removeprefix(own).decode().splitlines()
    assert added == ["", "# These hold patient data.", "/runs/", "/results/"]


def test_a_project_elsewhere_gets_its_own_rules(shipped):
    copy_configs(shipped, shipped / "other")
    assert "/data/" in (shipped / "other/.gitignore").read_text()
    assert not Path(".gitignore").exists()
