"""From a config file and `--config.NAME` flags to checked, typed settings."""

import difflib
import operator
import runpy
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from fishjax.config.defaults import default_config
from fishjax.config.settings import FIELDS, Auto, Settings
from fishjax.errors import InputError

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the configs inside the package, and a checkout has them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_TYPE_NAMES = {bool: "True or False", int: "a whole number", float: "a number"}


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Returns the error for a misspelt name. It lists the right ones, or the nearest of many."""
    known = list(known)
    hint = f"Choose from {', '.join(known)}."
    if len(known) >= 16:
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else "See docs/reference.md."
    return InputError(f"There is no {kind} {name!r}. {hint}")


def load_config(name: str, *arguments: str) -> ConfigDict:
    """Returns `get_config(*arguments)` of a file, or of a packaged config such as `stage1`."""
    packaged = {
        p.relative_to(CONFIGS).with_suffix("").as_posix(): p for p in sorted(CONFIGS.rglob("*.py"))
    }
    short = Path(name).as_posix().removeprefix("configs/").removesuffix(".py")
    path = Path(name) if Path(name).is_file() else packaged.get(short)
    if path is None:
        raise unknown("config", name, packaged)
    try:
        config = runpy.run_path(str(path))["get_config"](*arguments)
    except Exception as error:  # The file is the user's own program.
        raise InputError(f"Cannot run get_config() from {path}: {error!r}") from error
    try:
        operator.attrgetter(*FIELDS)(config)
    except AttributeError as error:
        raise InputError(f"get_config() in {path} must start from default_config().") from error
    return config


def override(config: ConfigDict, texts: dict[str, str]) -> None:
    """Applies `--config.NAME=TEXT` flags to the config."""
    for name in texts.keys() - FIELDS.keys():
        raise unknown("setting", name, FIELDS)
    arguments = ["fishjax", *(f"--config.{name}={text}" for name, text in texts.items())]
    values = flags.FlagValues()
    config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=arguments)
    values(arguments)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and type(value) is not bool and abs(value) < 1e300


def _checked(name: str, value: Any) -> Any:
    """Returns the value as the type of the setting `name`, if it is one that is allowed."""
    field = FIELDS[name]
    kind = field.type
    if field.default is None:
        if value is None:
            return None
        kind = typing.get_args(kind)[0]
    if kind is bool and isinstance(value, str):
        value = {"true": True, "false": False}.get(value.lower(), value)
    if typing.get_origin(kind) is tuple:
        if not isinstance(value, tuple | list) or not all(map(_is_number, value)):
            raise InputError(f"{name} must be numbers such as (0.1, 0.3), not {value!r}.")
        value = tuple(value)
    elif kind in _TYPE_NAMES:
        if not (_is_number(value) or type(value) is kind is bool) or kind(value) != value:
            raise InputError(f"{name} must be {_TYPE_NAMES[kind]}, not {value!r}.")
        value = kind(value)
    rule = field.metadata.get("rule")
    if rule and not rule.allows(value):
        raise InputError(f"{name} is {value!r}; it must be {rule.description}.")
    return value


def to_settings(config: ConfigDict) -> Settings:
    """Returns the config as checked settings.

    Where `Auto` is the default, so is the word `auto`, or None. On the demo dataset, every such
    setting that the user has not given takes its value from the `demo` config.
    """
    defaults = default_config(config.stage)
    demo = load_config(str(CONFIGS / "demo.py"), config.stage)
    values, auto = {}, {}
    for name in FIELDS:
        value = config[name]
        if value in ("auto", None) and isinstance(defaults[name], Auto | None):
            value = defaults[name]
        is_open = isinstance(value, Auto | None) and value != Auto(0)  # What is off stays off.
        if is_open and config.data.dataset == "demo" and demo[name] != defaults[name]:
            value = demo[name]
        if isinstance(value, Auto):
            values[name] = auto[name] = _checked(name, value.value)
        else:
            values[name] = _checked(name, value)
    return Settings(auto=auto).updated(values)


def default_settings() -> Settings:
    """Returns the settings of a run that gives no config and no override."""
    return to_settings(default_config())
