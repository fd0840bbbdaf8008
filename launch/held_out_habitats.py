"""Trains on DeepFish without four of its habitats, and scores on all frames of those four.

    python launch/held_out_habitats.py --data=DeepFish

A habitat is the number that a file's name starts with. It chooses the split, and the model never
sees it. Other flags go to the run.
"""

import argparse
import shutil
import sys
from pathlib import Path

import fishjax.main
from fishjax.data.layouts import Entry, deepfish


def _habitat(entry: Entry) -> str:
    return entry.image.name.partition("_")[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--workdir", type=Path, default=Path("runs/held_out"))
    known, flags = parser.parse_known_args()
    layout = deepfish(known.data)
    with_fish = sorted({_habitat(entry) for entry in layout["train"] if not entry.empty})
    held = {with_fish[i * len(with_fish) // 4] for i in range(4)}
    print("Held out:", *sorted(held))
    splits = {
        "train": [entry for entry in layout["train"] if _habitat(entry) not in held],
        "val": [entry for entry in layout["train"] + layout["val"] if _habitat(entry) in held],
    }
    data = known.workdir / "data"
    for split, entries in splits.items():
        for entry in entries:
            copies = {f"images/{entry.name}": entry.image, f"masks/{entry.name}.png": entry.mask}
            for name, source in copies.items():
                if source and (split == "val" or source == entry.image):
                    (data / split / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, data / split / name)
    places = f"--data={data}", f"--workdir={known.workdir / 'run'}"
    return fishjax.main.main(["--config=unsupervised", "--dataset=masks", *places, *flags])


if __name__ == "__main__":
    sys.exit(main())
