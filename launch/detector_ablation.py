"""Trains the detector once for each switch, on equal short runs, and prints the table.

    python launch/detector_ablation.py --dataset=lifeclef --data=fishclef_2015

Other flags go to every run. Each row has its own workdir, so the same command resumes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

_PLAIN = "detector.plates=False", "detector.paste=0"
_ROWS = {
    "plain": _PLAIN,
    "plain_other_seed": (*_PLAIN, "seed=1"),
    "enhance": (*_PLAIN, "model.enhance=retina"),
    **{name: (*_PLAIN, f"detector.{name}=True") for name in ("dae", "cluster", "parts", "layout")},
    "paste": ("detector.plates=False",),
    "plates": ("detector.paste=0",),
    "paste_and_plates": (),
}
_SHORT = "train.steps=500", "features.crops=512"
_SCORES = "any_fish_ap50", "map50", "mmr"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--rows", nargs="+", choices=_ROWS, default=list(_ROWS))
    known, flags = parser.parse_known_args()
    table = ["| run | any-fish AP50 | mAP50 | mMR |", "|---|---|---|---|"]
    for name in known.rows:
        workdir = known.workdir / name
        settings = [f"--config.{setting}" for setting in (*_SHORT, *_ROWS[name])]
        command = ["-m", "fishjax.main", "--config=detector", f"--workdir={workdir}"]
        if status := subprocess.call([sys.executable, *command, *settings, *flags]):
            sys.exit(status)
        scores = json.loads((workdir / "metrics.json").read_text())
        table.append(f"| {name} | " + " | ".join(f"{scores[key]:.1f}" for key in _SCORES) + " |")
    print(*table, sep="\n")


if __name__ == "__main__":
    main()
