"""The caches of compiled code and prepared datasets. They are safe to delete between runs."""

import os
import shutil
import time
from pathlib import Path

import jax
import platformdirs

_COMPILED_BYTES = 1 << 30
_DATASET_BYTES = 20 << 30
_MIN_AGE = 24 * 3600  # A dataset that was opened within this many seconds is never evicted.


def cache_folder() -> Path:
    return Path(os.environ.get("FISHJAX_CACHE") or platformdirs.user_cache_dir("fishjax"))


def keep_compiled_code() -> None:
    """Enables JAX's compilation cache, unless the user has chosen a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
    jax.config.update("jax_compilation_cache_max_size", _COMPILED_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def dataset_folder(name: str, max_bytes: int = _DATASET_BYTES) -> Path:
    """The cache folder of a dataset. The least recently used are evicted, down to `max_bytes`."""
    root = cache_folder() / "datasets"
    (root / name).mkdir(parents=True, exist_ok=True)
    os.utime(root / name)
    total = 0
    for last_used, folder in sorted(((f.stat().st_mtime, f) for f in root.iterdir()), reverse=True):
        total += sum(path.stat().st_size for path in folder.glob("*/*/1.0.0/*"))
        if total > max_bytes and time.time() - last_used > _MIN_AGE:
            shutil.rmtree(folder, ignore_errors=True)
    return root / name
