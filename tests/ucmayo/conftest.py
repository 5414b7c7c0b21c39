import pytest


@pytest.fixture(autouse=True)
def no_default_model(tmp_path, monkeypatch):
    """Each test starts in an empty folder, where no model is found and `runs/` is its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UCMAYO_MODEL", raising=False)
