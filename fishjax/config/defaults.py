"""What a config file starts from."""

from ml_collections import ConfigDict, FieldReference

from fishjax.config.settings import FIELDS, Auto

__all__ = ["Auto", "default_config"]


def default_config(stage: str = "") -> ConfigDict:
    """Returns every setting at its default for this stage, locked against misspelt names."""
    config = ConfigDict()
    for name, field in FIELDS.items():
        section, _, leaf = name.rpartition(".")
        holder = config
        if section:
            holder = config[section] = config.get(section, ConfigDict())
        # Anything but text may become `Auto`, so its type is checked later, by `to_settings`.
        holder[leaf] = FieldReference(field.default, str if field.type is str else object)
    config.stage = stage
    if stage == "survey":
        config.instances.enabled = Auto(True)
    if stage == "detector":
        config.model.update(encoder="mobilenet_v3", height=Auto(240), width=Auto(320))
        config.train.steps = Auto(3000)
    return config.lock()
