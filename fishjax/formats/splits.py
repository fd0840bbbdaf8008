"""The train, val and test splits of a dataset."""

from fishjax.media.files import digest

SPLITS = ("train", "val", "test")
SPLIT_FOLDERS = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


def hashed_splits(names: list[str]) -> list[str]:
    """A split for each name: 80/10/10 by their hashes, with at least one for training."""
    tenth, order = max(round(len(names) / 10), 1), sorted(names, key=digest)
    chosen = {name: ("val", "test", "train")[min(i // tenth, 2)] for i, name in enumerate(order)}
    chosen[order[-1]] = "train"
    return [chosen[name] for name in names]
