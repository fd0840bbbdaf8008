"""fishjax: find and outline fish in underwater video without labelling a frame.

fishjax --config=stage1                      a first model, on the built-in demo
fishjax --config=survey --data=dives         count the fish in your own footage
fishjax --stage=predict --model=runs/unsupervised/model --data=videos
fishjax --config=detector --dataset=yolo --data=labelled   learn species from boxes
"""

import ast
import errno
import logging
import os
import re
import sys
from pathlib import Path

from absl import flags

from fishjax.errors import InputError

_FLAGS = {
    "config": "a config file, or a packaged one such as survey, stage1 or paper/deepfish",
    "stage": "overrides the config's stage",
    "dataset": "demo, footage (the default with --data), masks, coco, yolo, voc, viame, "
    "deepfish, deepsalmon or lifeclef",
    "data": "the dataset's root; for footage, a folder, a picture or a video",
    "cutouts": "a folder of RGBA fish to paste (default: procedural fish)",
    "empty": "a folder of frames that show no fish, to learn from",
    "right": "for survey and calibrate, the footage of a stereo rig's right camera",
    "model": "a trained model to start from or predict with",
    "workdir": "where all outputs go (default: runs/<stage>); the same command again resumes",
    "split": "train, val or test, for evaluate (default: val) and predict (default: all)",
    "shard": "I/N: be process I of N, from 0. survey, predict and enhance share out their files",
    "coordinator": "to train on several hosts: auto, or the first one's HOST:PORT",
}
_SETTINGS = """
Any setting can be given as --config.NAME=VALUE. docs/reference.md lists them. For example:
  --config.train.steps=200
  --config.model.encoder=mit_b4      dinov2_small, mobilenet_v3, or mit_b0 to mit_b5
  --config.model.threshold=0.7       count only surer fish
  --config.survey.overlay=True       write each video with its fish outlined
  --config.video.fps=0               process every frame, not 5 a second
  --config.model.pretrained=False    download nothing, and train from scratch"""


def _stages() -> dict[str, str]:
    """Returns each stage's docstring, by its name. Importing the stages would take seconds."""
    files = sorted(Path(__file__).with_name("stages").glob("[a-z]*.py"))
    return {path.stem: ast.get_docstring(ast.parse(path.read_bytes())) or "" for path in files}


def _flags() -> dict[str, str]:
    """Returns the meaning of each flag: the shared ones, then those that a stage declares."""
    return _FLAGS | {
        flag: f"for {stage}, {meaning}"
        for stage, docstring in _stages().items()
        for flag, meaning in re.findall(r"^--(\w+) +(.*)", docstring, re.MULTILINE)
    }


def _help() -> str:
    stages = [f"  {name:<15}{text.splitlines()[0]}" for name, text in _stages().items()]
    meanings = [f"  --{name:<13}{meaning}" for name, meaning in _flags().items()]
    return "\n".join([__doc__, "Stages:", *stages, "\nFlags:", *meanings, _SETTINGS])


def _parse(arguments: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the flags that were given, and the texts of the `--config.NAME` overrides."""
    plain, overrides, rest = [], {}, iter(arguments)
    for argument in rest:
        if match := re.fullmatch(r"--?config\.([^=]*)(?:=(.*))?", argument, re.DOTALL):
            overrides[match[1]] = next(rest, "") if match[2] is None else match[2]
        else:
            plain.append(argument)
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for name, description in _flags().items():
        flags.DEFINE_string(name, None, description, flag_values=values)
    try:
        stray = values(["fishjax", *plain])[1:]
    except flags.Error as error:
        raise InputError(f"{error} (see --help)") from error
    if stray:
        raise InputError(
            f"Unexpected argument {stray[0]!r}. Flags look like --data=PATH; quote a path "
            "with spaces."
        )
    return {k: v for k, v in values.flag_values_dict().items() if v is not None}, overrides


def run(*arguments: str) -> None:
    """Does what the command does with these arguments. A mistake raises `InputError`."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("fishjax").setLevel(logging.INFO)
    given, overrides = _parse(arguments)
    from fishjax.command import run_stage  # It imports JAX, which --help does without.

    run_stage(given, overrides, _stages())


def _among_hosts() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def main(arguments: list[str] | None = None) -> int:
    """Runs one stage, and returns the exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if {"-h", "--help", "--helpshort", "--helpfull"} & set(arguments):
        print(_help())
        return 0
    try:
        run(*arguments)
    except InputError as error:
        problem = str(error)
    except OSError as error:
        full = error.errno == errno.ENOSPC or "No space left" in str(error)
        problem = f"{error}" + (
            ". Free some disk space; the same command then resumes." if full else ""
        )
    except MemoryError:
        problem = "There is not enough memory. Close other programs; the same command then resumes."
    except (RuntimeError, ValueError) as error:
        if not _among_hosts() or "Gloo" not in str(error):
            raise
        problem = "Another host has stopped; see its log. The same commands resume."
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes.", file=sys.stderr)
        return 130
    else:
        return 0
    print(f"fishjax: {problem}", file=sys.stderr, flush=True)
    if _among_hosts():
        os._exit(1)  # A tidy exit would wait for the other hosts, which are waiting for this one.
    return 1


if __name__ == "__main__":
    sys.exit(main())
