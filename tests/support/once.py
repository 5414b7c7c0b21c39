"""Work that the processes of one pytest run share."""

import os
import pickle

from filelock import FileLock


def made_once(tmp_path_factory, name, make):
    """What `make(folder)` returns, from whichever process asked first. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"once-{name}"
    result = folder.with_suffix(".pickle")
    with FileLock(folder.with_suffix(".lock")):
        if not result.exists():
            folder.mkdir()
            result.write_bytes(pickle.dumps(make(folder)))
    return pickle.loads(result.read_bytes())
