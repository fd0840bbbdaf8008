"""Tables 1 and 2 of Jelea 2024, on short runs that fit two cores.

    python launch/segmentation_tables.py --data=DeepFish --cutouts=fish

Fish are pasted as the paper says, and a small frozen DINOv2 stands in for its SegFormer-B4. Other
flags go to every run. Each cell has its own workdir, so the same command resumes.
"""

import argparse
import json
import sys
from pathlib import Path

import fishjax.main

_SHORT = (
    *("model.encoder=dinov2_small", "model.height=168", "model.width=294"),
    *("train.steps=200", "train.pool=200", "train.batch_size=8", "train.learning_rate=0.003"),
    "stage2.rounds=1",
)
_STAGE2 = {
    "baseline fine-tuning": ("stage2.paste=False",),
    "stage 2": (),
    "all positives as the histogram": ("stage2.match=positives",),
    "the background as the histogram": ("stage2.match=background",),
    "no histogram matching": ("stage2.match=none",),
    "no TPS": ("stage2.tps=False",),
    "neither": ("stage2.match=none", "stage2.tps=False"),
}


def _run(workdir: Path, flags: list[str], *settings: str) -> str:
    """Trains, unless that is done, and gives the cells of Dice, IoU and AP."""
    short = [f"--config.{setting}" for setting in (*_SHORT, *settings)]
    command = ["--config=paper/deepfish", f"--workdir={workdir}", *short, *flags]
    done = workdir / "command.json"
    if not done.exists() or json.loads(done.read_text()) != command:
        if status := fishjax.main.main(command):
            sys.exit(status)
        done.write_text(json.dumps(command))
    scores = json.loads((workdir / "metrics.json").read_text())
    return " | ".join(f"{scores[key]:.1f}" for key in ("dice", "iou", "ap"))


def _column(workdir: Path, first: str, rows: list[str], flags: list[str]) -> dict[str, str]:
    """A first model, and each of the `rows` of stage 2 from it."""
    cells = {"stage 1": _run(workdir / "first", [f"--stage={first}", *flags])}
    later = ["--stage=stage2", f"--model={workdir / 'first'}", *flags]
    return cells | {r: _run(workdir / r.replace(" ", "_"), later, *_STAGE2[r]) for r in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, default=Path("runs/tables"))
    parser.add_argument("--cutouts", help="RGBA photographs of fish, for one more pair of runs")
    parser.add_argument("--seeds", type=int, default=3, help="for the unsupervised stages")
    known, flags = parser.parse_known_args()
    without, with_masks = (
        _column(known.workdir / first, first, list(_STAGE2), flags)
        for first in ("stage1", "supervised")
    )
    repeats = {f"seed {seed}": f"--config.seed={seed}" for seed in range(1, known.seeds)}
    repeats |= {"photographic fish": f"--cutouts={known.cutouts}"} if known.cutouts else {}
    table = ["| run | Dice | IoU | AP | supervised Dice | IoU | AP |", "|---" * 7 + "|"]
    table += [f"| {row} | {without[row]} | {with_masks[row]} |" for row in without]
    for name, flag in repeats.items():
        cells = _column(
            known.workdir / name.replace(" ", "_"), "stage1", ["stage 2"], [flag, *flags]
        )
        table += [f"| {row}, {name} | {cell} | | | |" for row, cell in cells.items()]
    print(*table, sep="\n")


if __name__ == "__main__":
    main()
