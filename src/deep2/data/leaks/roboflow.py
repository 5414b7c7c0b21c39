"""Roboflow exports `a.jpg` as several augmented copies, each named `a_jpg.rf.HASH.jpg`."""

import re
from pathlib import Path

from endocore.patients import SPLITS, split_name

# A set that went through Roboflow twice has the first hash between dashes.
_COPY = re.compile(r"(.+?)(_[a-z]{3,4})?[._-]rf[._-][0-9a-f]{8,}", re.IGNORECASE)


def original_name(path: str) -> str:
    """`a.jpg` for a copy of it, and "" for any other file."""
    match = _COPY.match(Path(path).name)
    return match[1] + (match[2] or "").replace("_", ".") if match else ""


def original(path: str) -> Path | None:
    """The same for all copies of one picture, in whichever split's folder of an export."""
    if not (name := original_name(path)):
        return None
    folders = Path(path).parent.resolve().parts
    return Path(*(part for part in folders if split_name(part) not in SPLITS), name)
