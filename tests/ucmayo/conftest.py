from pathlib import Path

import numpy as np
import pytest
from support.colitis import write_cards

from endocore.runtime import Runner
from ucmayo.models import classifier


@pytest.fixture(autouse=True)
def no_default_model(tmp_path, monkeypatch):
    """Each test starts in an empty folder, where no model is found and `runs/` is its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UCMAYO_MODEL", raising=False)


@pytest.fixture
def graded(monkeypatch):
    """Installs the colour-coded model, and collects the grades that its second network gave."""
    seen = []

    def start(stored, *_, **__):
        def run(squares):
            assert squares.shape[1:] == (32, 32, 3)
            code = np.round((squares[:, 16, 16, 1] - 50.0) / 40).astype(int)
            if stored.folder.name == "informative":
                return [9 * np.eye(2)[(code >= 0).astype(int)]]
            seen.extend(code)
            return [9 * np.eye(4)[code]]

        return Runner(run, "colours", "fp32")

    monkeypatch.setattr(classifier, "start", start)
    monkeypatch.setenv("UCMAYO_MODEL", str(write_cards(Path("model"), tint=60)))
    return seen
