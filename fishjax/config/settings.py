"""Loading a config, overriding its settings, and checking them."""

import ast
import difflib
import math
import runpy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from fishjax import ops
from fishjax.errors import InputError
from fishjax.formats.lifeclef import PROTOCOLS
from fishjax.inference.predictor import VARIANTS
from fishjax.synth.settings import MATCHES

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the configs inside the package, and a checkout has them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_KINDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    tuple: "numbers such as (0.1, 0.3)",
}
_Rule = tuple[Callable[[Any], bool], str]


def _within(low: float, high: float) -> _Rule:
    return (lambda x: low <= x <= high), f"from {low} to {high}"


def _one_of(*names: str) -> _Rule:
    return (lambda x: x in names), f"one of {', '.join(names)}"


_COUNT, _SHARE = _within(1, 10**9), _within(0, 1)
_RECIPE_RULES: dict[str, _Rule] = {
    "counts": (
        lambda p: 2 <= len(p) <= 65 and min(p) >= 0 and math.isclose(sum(p), 1, abs_tol=1e-3),
        "the chances of 0, 1, ... up to 64 fish, summing to 1",
    ),
    "size": (lambda s: len(s) == 2 and 0 < s[0] <= s[1] <= 2, "(least, most), over 0 and up to 2"),
    "bend": _within(0, 0.5),
    "match": _one_of(*MATCHES),
    **dict.fromkeys(("blur", "softness"), _within(0, 0.1)),
    "compression": _within(0, 255),
    "fish_weight": _within(0.1, 100),
    **dict.fromkeys(("min_area", "matched", "upright", "huddle"), _SHARE),
}
_RULES: dict[str, _Rule] = {
    **{f"stage{n}.{name}": rule for n in (1, 2) for name, rule in _RECIPE_RULES.items()},
    **dict.fromkeys(("train.steps", "train.epochs", "train.pool", "train.log_every"), _COUNT),
    **dict.fromkeys(("stage2.rounds", "stage2.epochs", "stage2.frames", "generate.count"), _COUNT),
    **dict.fromkeys(
        ("train.learning_rate", "student.learning_rate", "stage2.rate_factor"),
        (lambda x: 0 < x < math.inf, "over 0"),
    ),
    **dict.fromkeys(("generate.height", "generate.width"), _within(32, 4096)),
    **dict.fromkeys(("train.weight_decay", "stage2.settled"), _SHARE),
    "model.variant": _one_of("auto", *VARIANTS),
    **dict.fromkeys(("student.steps", "survey.export_frames"), _within(0, 10**9)),
    "seed": _within(0, 10**6),
    "stage1.match": _one_of("background", "none"),
    "train.batch_size": _within(1, 65536),
    "train.fish": _within(1, 5000),
    "train.crop_zoom": _within(1, 8),
    "train.checkpoint_seconds": _within(0, 10**9),
    "stage2.doubt": _within(0, 0.5),
    "data.protocol": _one_of(*PROTOCOLS),
    "train.accumulate": _within(1, 1024),
    "train.optimiser": _one_of("adamw", "sgd"),
    **dict.fromkeys(("train.encoder_pace", "detector.upend", "detector.balance"), _SHARE),
    "detector.paste": _within(0, 32),
    "detector.shifts": _within(0, 50),
    "detector.fish_size": _within(0, 256),
    "detector.crop": _within(0.1, 1),
    "detector.zoom": (
        lambda z: len(z) == 2 and 0.1 <= z[0] <= z[1] <= 8,
        "(least, most), from 0.1 to 8",
    ),
    "detector.turn": _within(0, 180),
    "detector.relight": _within(0, 2),
    "detector.regions": _within(8, 512),
    "features.crops": _within(1, 4096),
    "features.epochs": _COUNT,
    "features.batch_size": _within(1, 4096),
    "video.fps": _within(0, 1000),
    "enhance.method": _one_of(*ops.ENHANCERS),
    "generate.format": _one_of("coco", "yolo"),
}


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest right one, or all of them if they are few."""
    known = list(known)
    close = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]}?" if close else "See docs/reference.md."
    return InputError(
        f"There is no {kind} {name!r}. "
        + (f"Choose from {', '.join(known)}." if len(known) < 12 else hint)
    )


def load_config(name: str) -> ConfigDict:
    """From a file, or else a packaged config: `stage1`, `configs/stage1.py` or `paper/deepfish`."""
    packaged = {
        p.relative_to(CONFIGS).with_suffix("").as_posix(): p for p in sorted(CONFIGS.rglob("*.py"))
    }
    short = Path(name).as_posix().removeprefix("configs/").removesuffix(".py")
    path = Path(name) if Path(name).is_file() else packaged.get(short)
    if path is None:
        raise unknown("config", name, packaged)
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:  # The file is the user's own program.
        raise InputError(f"Cannot run get_config() from {path}: {error!r}") from error
    if not isinstance(config, ConfigDict) or _RULES.keys() - flatten(config).keys():
        raise InputError(
            f"get_config() in {path} must start from default_config(), as the packaged ones do."
        )
    return config


def flatten(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Each setting by its dotted name."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        flat |= (
            flatten(value, f"{prefix}{name}.")
            if isinstance(value, ConfigDict)
            else {prefix + name: value}
        )
    return flat


def _parse(name: str, text: str, kind: type) -> Any:
    if kind is str:
        return text
    try:
        value = ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        value = None
    if (
        kind is tuple
        and isinstance(value, tuple | list)
        and all(type(x) in (int, float) for x in value)
    ):
        return tuple(value)
    exact = (
        type(value) in (int, float)
        and math.isfinite(value)
        and kind is not tuple
        and kind(value) == value
    )
    if exact or (kind is bool and isinstance(value, bool)):
        return kind(value)
    raise InputError(f"{name} must be {_KINDS[kind]}, not {text!r}.")


def override(config: ConfigDict, texts: dict[str, str]) -> None:
    """Applies `--config.NAME=TEXT` flags."""
    names = flatten(config)
    for name, text in texts.items():
        if name not in names:
            raise unknown("setting", name, names)
        section, _, leaf = name.rpartition(".")
        holder = config[section] if section else config
        holder[leaf] = _parse(name, text, holder.get_type(leaf))


def check(config: ConfigDict) -> None:
    values = flatten(config)
    for name, (holds, wanted) in _RULES.items():
        if values[name] is not None and not holds(values[name]):
            raise InputError(f"{name} is {values[name]!r}; it must be {wanted}.")
