"""This user's folder for what is slow to compute and safe to delete."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("ENDOCORE_CACHE") or user_cache_path("endocore"))
