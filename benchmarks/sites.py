"""Surveys some sites with the default settings and no labels, and prints their scores.

    python -m benchmarks.sites --scorer=score_site.py --workdir=runs/sites SITE...

A site is a folder with `footage/` and `truth.csv`. For one whose footage is elsewhere, write
`SITE=FOOTAGE`. Every frame of a video is processed, since any may have been labelled. The scorer
takes a workdir and a truth file, and prints JSON. Flags such as `--config.seed=1` go to fishjax.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path


def survey(footage: Path, workdir: Path, flags: list[str]) -> dict[str, float]:
    """Runs a survey, and returns its time and its peak memory."""
    command = [sys.executable, "-m", "fishjax.main", "--config=survey", "--config.video.fps=0"]
    started = time.time()
    process = subprocess.Popen([*command, f"--data={footage}", f"--workdir={workdir}", *flags])
    _, _, usage = os.wait4(process.pid, 0)
    result = {
        "minutes": (time.time() - started) / 60,
        "cpu_minutes": (usage.ru_utime + usage.ru_stime) / 60,
        "peak_gb": usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20),
    }
    if (model := workdir / "model" / "model.json").exists():
        result["fit_minutes"] = max(model.stat().st_mtime - started, 0) / 60
    return {name: round(value, 1) for name, value in result.items()}


def score(scorer: str, workdir: Path, truth: Path) -> dict[str, float]:
    return json.loads(subprocess.check_output([sys.executable, scorer, workdir, truth]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="+")
    parser.add_argument("--scorer", required=True)
    parser.add_argument("--workdir", type=Path, default=Path("runs/sites"))
    arguments, flags = parser.parse_known_args()
    for given in arguments.sites:
        folder, _, footage = given.partition("=")
        site = Path(folder)
        workdir = arguments.workdir / site.name
        costs = survey(Path(footage or site / "footage"), workdir, flags)
        scores = score(arguments.scorer, workdir, site / "truth.csv")
        print(site.name, json.dumps(scores | costs), flush=True)


if __name__ == "__main__":
    main()
