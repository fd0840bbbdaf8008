"""Times fishjax and its peers side by side, checks that they agree, and writes a table and a plot.

    pip install -e ".[benchmark]"
    python -m benchmarks.speed --data=frames --model=runs/unsupervised --video=dive.mp4

The exit status is 1 if any outputs disagree.
"""

import argparse
import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fishjax import runtime

runtime.reuse_memory()  # As training does. The peers share the process, and gain by it too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

import cpuinfo
import jax
from matplotlib.figure import Figure

from benchmarks import models_speed, ops_speed, synth_speed, timing
from benchmarks.timing import Benchmark, Result
from fishjax.data.datasets import Dataset
from fishjax.inference import model_folder
from fishjax.media import video
from fishjax.sequences import evenly_spaced

_PACKAGES = "jax torch torchvision transformers kornia albumentations scikit-image numpy av"
_COLUMNS = (
    "work",
    "input",
    "first call, s",
    "fishjax, ms",
    "peer",
    "peer, ms",
    "speed-up",
    "difference",
)


def _process(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def _whole_processes(model: Path, clip: Path) -> Result:
    """Every frame of a video, from start-up to `detections.csv`: with no cache, then again."""
    student = model_folder.read_settings(model).student
    if not student:
        raise SystemExit(f"{model} has no fast variant. Train one with --config=unsupervised.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FISHJAX_CACHE"] = scratch
        flags = "--stage=predict", f"--model={model}", f"--data={clip}", "--config.video.fps=0"
        first, ours = (_process("fishjax.main", *flags, f"--workdir={scratch}/{n}") for n in "ab")
        theirs = _process("benchmarks.video_peer", clip, f"{scratch}/peer.csv", *student.size[::-1])
    size, about = next(video.read_frames(clip)).size, video.read_header(clip)
    case = f"{about.frames} frames of {size[1]}x{size[0]}, {about.seconds:.0f} s"
    return Result(
        "video",
        case,
        first,
        1e3 * ours,
        "PyAV and transformers",
        1e3 * theirs,
        theirs / ours,
        "",
        True,
    )


def _row(r: Result) -> str:
    times = (f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in (r.ours_ms, r.peer_ms))
    cells = (
        r.work,
        r.case,
        f"{r.first_s:.1f}",
        next(times),
        r.peer,
        next(times),
        f"{r.speed_up:.1f}",
    )
    return f"| {' | '.join(cells)} | {r.difference}{' DISAGREES' * (not r.agrees)} |"


def _machine() -> str:
    versions = ", ".join(f"{n} {importlib.metadata.version(n)}" for n in _PACKAGES.split())
    return (
        f"{cpuinfo.get_cpu_info().get('brand_raw')}, {os.cpu_count()} cores, {platform.system()}; "
        f"JAX on {jax.devices()[0].device_kind}.\nPython {platform.python_version()}, {versions}, "
        f"OpenCV {ops_speed.op_peers.cv2.__version__}."
    )


def _plot(path: Path, results: list[Result]) -> None:
    """Plots the speed-up over the fastest peer of each benchmark."""
    least: dict[str, Result] = {}
    for result in sorted(results, key=lambda r: r.speed_up):
        least.setdefault(f"{result.work}: {result.case}", result)
    names = list(dict.fromkeys(f"{r.work}: {r.case}" for r in results))
    figure = Figure((9, 1.6 + 0.22 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [least[name].speed_up for name in names], color="#2a7f9e")
    labels = [f"{least[n].speed_up:.1f}  {least[n].peer.partition(';')[0]}" for n in names]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.1, 3000), xlabel="times as fast as the fastest peer")
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params("y", labelsize=8)
    figure.suptitle(_machine(), fontsize=6)
    figure.savefig(path, dpi=100)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a folder of pictures (default: the demo's)")
    parser.add_argument(
        "--model", type=Path, help="a model with a student, for the benchmark on video"
    )
    parser.add_argument("--video", type=Path)
    parser.add_argument("--only", nargs="+", help="some of the benchmarks, such as tps or training")
    parser.add_argument(
        "--compile", action="store_true", help="also try torch.compile: minutes more"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/speed"))
    given = parser.parse_args()
    dataset = Dataset("footage", given.data) if given.data else Dataset("demo")
    pictures = [frame.image() for frame in evenly_spaced(dataset.open_frames("train").frames, 16)]

    benchmarks: dict[str, Callable[[], Iterator[Benchmark]]] = {
        "tps": lambda: ops_speed.tps(pictures),
        "histograms": lambda: ops_speed.histograms(pictures),
        "retinex": lambda: ops_speed.retinex(pictures),
        "retina": lambda: ops_speed.retina(pictures),
        "synthetic": lambda: synth_speed.synthetic(pictures),
        "inference": lambda: models_speed.inference(pictures, given.compile),
        "training": lambda: models_speed.training(pictures, given.compile),
        "detector": lambda: models_speed.detector(pictures),
    }
    if unknown := set(given.only or ()) - {*benchmarks, "video"}:
        parser.error(
            f"There is no benchmark {min(unknown)}. Choose from {', '.join(benchmarks)}, video."
        )
    lines = [f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|"]
    print(*lines, sep="\n")
    results = []
    for name in given.only or [*benchmarks, "video"]:
        if name in benchmarks:
            made = (result for benchmark in benchmarks[name]() for result in timing.run(benchmark))
        else:
            made = (
                _whole_processes(given.model, clip)
                for clip in [given.video]
                if clip and given.model
            )
        for result in made:
            results.append(result)
            print(_row(result), flush=True)
    given.out.mkdir(parents=True, exist_ok=True)
    (given.out / "speed.md").write_text(
        "\n".join([_machine(), "", *lines, *map(_row, results), ""])
    )
    _plot(given.out / "speed.png", results)
    return int(not all(result.agrees for result in results))


if __name__ == "__main__":
    sys.exit(main())
