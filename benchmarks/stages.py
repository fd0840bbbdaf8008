"""Times each stage on a small and a large input: as a command, and again through `fishjax.run`.

    python -m benchmarks.stages --model=runs/unsupervised --data=frames --video=dive.mp4

Commands start with no cache, so the first of each kind compiles. `reading` only decodes the input:
it is the least that a stage could cost.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fishjax
from fishjax.media import images, video
from fishjax.media.discovery import find_footage, is_video
from fishjax.media.files import find_files
from fishjax.sequences import evenly_spaced

_STILLS = 40


def _seconds(work: Callable[..., object], *arguments: object) -> str:
    start = time.perf_counter()
    work(*arguments)
    return f"{time.perf_counter() - start:.1f}"


def _command(*flags: str) -> None:
    subprocess.run([sys.executable, "-m", "fishjax.main", *flags], check=True, capture_output=True)


def _read(source: Path) -> None:
    for path in find_footage(source).files.values():
        if is_video(path):
            sum(1 for _ in video.read_frames(path))
        else:
            images.decode_image(path.read_bytes(), path)


def _row(
    title: str, source: Path | None, flags: list[str], workdir: Path, fresh: bool = True
) -> None:
    flags = [*flags, f"--workdir={workdir}", *[f"--data={source}"] * bool(source)]
    times = []
    for way in (_command, _command, fishjax.run):
        if fresh:
            shutil.rmtree(workdir, ignore_errors=True)
        times.append(_seconds(way, *flags))
    print(
        f"| {title} | {' | '.join(times)} | {_seconds(_read, source) if source else ''} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("model", "data", "video"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FISHJAX_CACHE"] = f"{folder}/cache"
        (many := Path(folder, "stills")).mkdir()
        for number, path in enumerate(
            evenly_spaced(list(find_files(given.data).values()), _STILLS)
        ):
            one = Path(shutil.copy(path, many / f"{number}{path.suffix}"))
        out, model = Path(folder, "out"), f"--model={given.model}"
        inputs = {"a still": one, f"{number + 1} stills": many, "the video": given.video}
        print(
            "| seconds for | first command | second | `fishjax.run` | reading |\n"
            + "|---" * 5
            + "|"
        )
        print(f"| `--help` | {_seconds(_command, '--help')} | | | |")
        for stage, flags in (("predict", [model]), ("enhance", [])):
            for name, source in inputs.items():
                _row(f"`{stage}`, {name}", source, [f"--stage={stage}", *flags], out)
        _row("`survey`, the video", given.video, ["--config=survey", model], out)
        _row(
            "its tables, exports and report again",
            given.video,
            ["--config=survey", model],
            out,
            False,
        )
        for count in (4, 200):
            flags = ["--stage=generate", f"--config.generate.count={count}"]
            _row(f"`generate`, {count} pictures", many, flags, out)
        _row("`evaluate`, the demo's 16 frames", None, ["--stage=evaluate", model], out)


if __name__ == "__main__":
    main()
