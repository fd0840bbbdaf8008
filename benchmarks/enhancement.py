"""Scores every enhancement, and CLAHE, on pairs of raw and reference pictures with equal names.

python benchmarks/enhancement.py RAW_FOLDER REFERENCE_FOLDER
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from fishjax import ops
from fishjax.media.files import find_files
from fishjax.media.images import Rgb, decode_image
from fishjax.metrics import quality


def clahe(image: Rgb) -> Rgb:
    """On the lightness, with a clip limit of 2 and 8 x 8 tiles."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path)
    parser.add_argument("reference", type=Path)
    folders = parser.parse_args()
    pairs = [
        [decode_image(path.read_bytes(), path) for path in (raw, folders.reference / name)]
        for name, raw in find_files(folders.raw).items()
    ]
    methods: dict[str, Callable[[Rgb], Any]] = {"input": np.asarray, "CLAHE": clahe}
    print("| method | PSNR | SSIM | UIQM | UCIQE |\n|---|---|---|---|---|")
    for name, method in (methods | {k: jax.jit(f) for k, f in ops.ENHANCERS.items()}).items():
        rows = []
        for raw, reference in pairs:
            made = np.asarray(method(raw))
            paired = quality.psnr(made, reference), quality.ssim(made, reference)
            rows.append((*paired, quality.uiqm(made), quality.uciqe(made)))
        print("| {} | {:.2f} | {:.3f} | {:.2f} | {:.3f} |".format(name, *np.mean(rows, 0)))


if __name__ == "__main__":
    main()
