import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from support.once import made_once

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# With torch and every test loaded, Python's frequent searches for garbage take 4% of the time.
gc.set_threshold(50_000)

# They start first, so that no process is left alone with one of them at the end.
SLOWEST_FILES = ("test_manual.py", "test_training.py", "test_mayo_training.py", "test_tutorials.py")
# Whoever asks for one of these first pays for it.
SLOW_FIXTURES = {"trained", "release"}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: `make quick` leaves it out")
    config.addinivalue_line("markers", "reads_text: the file's pictures are searched for text")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' frame caches and exported networks out of the user's cache."""
    os.environ["ENDOCORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test cuts the power, and a slow disk would hold up each of thousands of small files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def no_text_search(request):
    """The cover's search for text is slow, so it runs only in files marked `reads_text`."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("reads_text"):
            patch.setattr("endocore.image.text.text_in", lambda *_, **__: [])
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    from support.detectors import tiny_phantom

    return made_once(tmp_path_factory, "phantom", lambda folder: tiny_phantom(folder / "set"))


@pytest.fixture(scope="session")
def trained(phantom, tmp_path_factory):
    """A detector that has learnt enough of the phantom to find its plainer polyps."""
    from support.detectors import write_config

    import deep2

    def train(folder):
        config = write_config(
            folder,
            phantom,
            data={"negatives": 200, "negative_share": 0.25},
            augment={"crop_aspect": [0.9, 1.1], "transpose": True, "colour": 0.5},
            # At full precision, so that every processor trains much the same model.
            train={"steps": 150, "batch_size": 8, "warmup_steps": 10, "precision": "fp32"},
            budget={"false_frame_rate": 0.2},
        )
        run = deep2.train(config)
        assert run.card.validation["ap50"] > 0.15, "the tests' shared model has learnt too little"
        return run

    return made_once(tmp_path_factory, "trained", train)


@pytest.fixture
def unreported(monkeypatch):
    """`deep2.train` draws no curves and no report, which take half the time of a tiny run."""
    monkeypatch.setattr("deep2.api.train.plot_history", None)
    monkeypatch.setattr("deep2.api.train.write_training_report", lambda *_: None)
