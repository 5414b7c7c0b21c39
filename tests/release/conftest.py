import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support.once import made_once

RELEASE = "901cee8"
HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The released tree, from this clone's history."""
    command = ["git", "-C", HERE.parents[1], "archive", RELEASE]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip("the release is not in this checkout's history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def stored(release, phantom, tmp_path_factory):
    """Models, a checkpoint, predictions and scores, as the release's own code writes them."""

    def store(work):
        shutil.copytree(phantom, work / "study")
        paths = os.pathsep.join(str(release / name) for name in ("src", "tests"))
        command = [sys.executable, HERE / "program.py", work]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)
        return work

    return made_once(tmp_path_factory, "stored", store)
