"""The four open RTL libraries, and a cache folder that remembers nothing of them."""

import os
from pathlib import Path

from magnon_verl.core.files import cache_folder

DATA = Path(os.environ.get("MAGNON_VERL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
LIBRARIES = DATA / "rtl"


def with_empty_cache(folder):
    """Environment variables for a command whose cache holds the native tools and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "tools").exists():
        (folder / "tools").symlink_to(cache_folder() / "tools")
    return os.environ | {"MAGNON_VERL_CACHE": str(folder)}
