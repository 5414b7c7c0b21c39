import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' frame caches and exported networks out of the user's cache."""
    os.environ["ENDOCORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    from support.detectors import tiny_phantom

    return tiny_phantom(tmp_path_factory.mktemp("phantom") / "set")


@pytest.fixture(scope="session")
def trained(phantom, tmp_path_factory):
    """A detector that has learnt enough of the phantom to find its plainer polyps."""
    from support.detectors import write_config

    import deep2

    config = write_config(
        tmp_path_factory.mktemp("trained"),
        phantom,
        train={"steps": 150, "batch_size": 8, "warmup_steps": 10},
        budget={"false_frame_rate": 0.2},
    )
    return deep2.train(config)
