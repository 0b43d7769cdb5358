"""Where compiled code and downloads are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("STRIATE_CACHE") or platformdirs.user_cache_path("striate"))
