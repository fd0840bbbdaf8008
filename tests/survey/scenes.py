"""Footage of red boxes in blue water, and ways to read what a survey of it wrote."""

from fractions import Fraction

import numpy as np

from tests.helpers import picture, table

WATER = picture(0, (96, 160, 3)) // 4 + np.uint8([0, 90, 120])
RATE = Fraction(30000, 1001)
ODD = "b #1, '魚'/=b&amp;.mp4"


def scene(*boxes):
    frame = WATER.copy()
    for x, y, red in boxes:
        frame[y : y + 12, x : x + 24] = red, 30, 30
    return frame


def dive(count=90):
    """One fish all through, and from frame 30 to 59 a second, fainter one."""
    return [scene((n, 12, 250), *[(130 - n, 60, 225)] * (30 <= n < 60)) for n in range(count)]


def maxn(out):
    return {(row["file"], row["label"]): int(row["maxn"]) for row in table(out / "maxn.csv")}


def labels(out):
    return {int(row["track"]): row["label"] for row in table(out / "tracks.csv")}


def outputs(out):
    """The content of each derived file."""
    paths = (p for p in out.rglob("*.*") if p.is_file() and p.name != "survey.sqlite")
    return {
        p.relative_to(out).as_posix(): p.read_bytes() for p in paths if ".fishjax" not in p.parts
    }
