"""Which file of the right camera goes with each file of the left one."""

import collections
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

from fishjax.media.discovery import is_video

# "Left" or "right" anywhere in a name, or L or R with no letter beside it.
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", str(PurePosixPath(name).with_suffix(""))).lower()


def _by_key(names: Collection[str], key: Callable[[str], str]) -> dict[tuple[str, bool], list[str]]:
    grouped = collections.defaultdict(list)
    for name in names:
        grouped[key(name), is_video(Path(name))].append(name)
    return grouped


def pair_names(left: Collection[str], right: Collection[str]) -> dict[str, str]:
    """The partner of each left file that has exactly one.

    Partners have the same path but for letter case, the suffix, and `L` and `R` or `left` and
    `right`. If each camera has one file, they are partners whatever they are called.
    """
    pairs: dict[str, str] = {}
    keys: list[Callable[[str], str]] = [str, _plain, lambda name: _SIDE.sub("|", _plain(name))]
    if len(left) == len(right) == 1:
        keys.append(lambda name: "")
    for key in keys:
        free = _by_key(set(right) - set(pairs.values()), key)
        for shared, names in _by_key(set(left) - pairs.keys(), key).items():
            if len(names) == len(free[shared]) == 1:
                pairs[names[0]] = free[shared][0]
    return dict(sorted(pairs.items()))
