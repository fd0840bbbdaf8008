"""Teaches a survey's model with some stills that people labelled, and scores it on other stills.

    python -m benchmarks.corrections --scorer=score_site.py SITE runs/survey/model

The site and the scorer are as for `benchmarks.sites`. This is the fine-tuning that the review app's
*Learn* does, on evenly spaced stills.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.naming import read_truth
from benchmarks.sites import score, survey
from fishjax.config.loading import default_settings
from fishjax.media.images import decode_image
from fishjax.sequences import evenly_spaced
from fishjax.training.corrections import CorrectedFrame, fine_tune


def _copy_stills(site: Path, names: list[str], copy: Path) -> None:
    """Makes a site of these stills alone."""
    (copy / "footage").mkdir()
    for name in names:
        shutil.copy(site / "footage" / name, copy / "footage")
    header, *rows = (site / "truth.csv").read_text("utf-8").splitlines(keepends=True)
    kept = [row for row in rows if row.partition(",")[0] in names]
    (copy / "truth.csv").write_text("".join([header, *kept]), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--scorer", required=True)
    parser.add_argument("--corrected", type=int, default=30)
    parser.add_argument("--scored", type=int, default=200)
    args = parser.parse_args()
    truth = read_truth(args.site / "truth.csv")
    names = sorted(path.name for path in (args.site / "footage").iterdir())
    corrected, frames = evenly_spaced(names, args.corrected), []
    for name in corrected:
        image = decode_image((args.site / "footage" / name).read_bytes(), name)
        boxes = np.reshape([box for _, box in truth[name].get(0, [])], (-1, 4))
        frames.append(CorrectedFrame(image, None, boxes))
    with tempfile.TemporaryDirectory() as folder:
        scratch, started = Path(folder), time.process_time()
        learned = fine_tune(default_settings(), args.model, frames, scratch, lambda _: None)
        print(f"Learning took {time.process_time() - started:.0f} s of CPU time.", flush=True)
        others = [name for name in names if name not in corrected]
        _copy_stills(args.site, evenly_spaced(others, args.scored), scratch)
        for title, model in ("before", args.model), ("after", learned):
            survey(scratch / "footage", scratch / title, [f"--model={model}"])
            print(title, score(args.scorer, scratch / title, scratch / "truth.csv"), flush=True)


if __name__ == "__main__":
    main()
