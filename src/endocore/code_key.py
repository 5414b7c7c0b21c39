"""A fingerprint of the running code, so that nothing kept outlives the code that made it."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from endocore.io.files import key_of

_LIBRARIES = ("av", "numpy", "openvino", "timm", "torch")


@cache
def code_key(package: str) -> str:
    """Changes with any code of `package` or `endocore`, also in a checkout that is being edited."""
    digest = hashlib.sha256()
    for name in (package, "endocore"):
        spec = find_spec(name)
        for folder in (spec and spec.submodule_search_locations) or []:
            for path in sorted(Path(folder).rglob("*.py")):
                digest.update(path.read_bytes())
    return key_of(digest.hexdigest(), [version(name) for name in _LIBRARIES])
