"""`--model FILE.py:NAME`. Only the command line and Python lead here, never a file's content."""

import re
import sys
import traceback
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from operator import attrgetter
from pathlib import Path
from types import ModuleType

from deep2.detectors.base import Detector
from deep2.detectors.function import FunctionDetector
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.files import key_of

# A Windows drive's colon is not the one that follows `.py`.
REFERENCE = re.compile(r"(?P<file>.+\.py)(:(?P<name>[^:/\\]*))?", re.IGNORECASE)


def _run(file: Path) -> ModuleType:
    """From the source each time, so that an edit always counts. Its `__main__` block is not run."""
    module = module_from_spec(ModuleSpec(f"deep2_model_{key_of(file)}", None))
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up there
    if str(file.parent) not in sys.path:  # as for a script, so that it can import its neighbours
        sys.path.insert(0, str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(
            f"{place}: {type(error).__name__}: {error}. Make the file importable."
        ) from error
    return module


def load_function(path: str, name: str | None) -> Detector:
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if not name:
        raise InputError(f"{path}: name the detector in this file too, as in {path}:detect.")
    module = _run(file)
    try:
        function = attrgetter(name)(module)
    except AttributeError:
        known = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
        hint = did_you_mean(name, known) or f". It has {some_of(known) or 'no function'}."
        raise InputError(f"{path}: defines no `{name}`{hint}") from None
    if isinstance(function, Detector):  # It keeps its operating point, training videos and memory.
        return function
    if not callable(function):
        raise InputError(f"{path}: `{name}` cannot be called. Name a function of a picture.")
    return FunctionDetector(function, f"{file.name}:{name}", file)
