"""Every setting, with its default. docs/reference.md explains them."""

import dataclasses

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from fishjax.synth.settings import PasteSettings

# Unlike the paper's, these fish are mostly level, are lit by the scene, and vary more in size.
_STAGE1 = PasteSettings(
    counts=(0.0, 0.1, 0.25, 0.3, 0.35),
    size=(0.07, 0.55),
    bend=0.1,
    matched=0.5,
    lighting=True,
    upright=0.75,
    blur=0.007,
)
_STAGE2 = dataclasses.replace(_STAGE1, counts=(0.2, 0.4, 0.4), match="confident", min_area=0.0)

# What the settings left at None come to. The demo's is sized for a first run of a few minutes.
BUDGET = {"steps": 500, "pool": 600, "fish": 600, "student": 2000}
DEMO_BUDGET = {"steps": 120, "pool": 96, "fish": 96, "student": 400}
DETECTOR_STEPS, DEMO_DETECTOR_STEPS = 3000, 300


def default_config(stage: str = "") -> ConfigDict:
    """The laptop recipe, locked against typos."""
    detector = stage == "detector"
    settings = {
        "stage": stage,
        "seed": 0,
        "data": {"dataset": "", "tfds": placeholder(bool), "protocol": "unseen"},
        "model": {
            "encoder": "mobilenet_v3" if detector else "dinov2_small",
            "pretrained": True,
            "weights": "",
            "freeze": placeholder(bool),
            "height": 240 if detector else 252,
            "width": 320 if detector else 448,
            "threshold": 0.5,
            "zoom": True,
            "enhance": "none",
            "variant": "auto",
        },
        "train": {
            "steps": placeholder(int),
            "epochs": placeholder(int),
            "batch_size": 8,
            "accumulate": 1,
            "optimiser": "adamw",
            "encoder_pace": placeholder(float),
            "learning_rate": placeholder(float),
            "weight_decay": 0.05,
            "pool": placeholder(int),
            "fish": placeholder(int),
            "crop_zoom": 3.0,
            "adapt": True,
            "log_every": 10,
            "checkpoint_seconds": 60.0,
        },
        "stage1": dataclasses.asdict(_STAGE1) | {"fish_weight": 5.0},
        "stage2": dataclasses.asdict(_STAGE2)
        | {
            "fish_weight": 2.0,
            "paste": True,
            "rounds": 1,
            "epochs": placeholder(int),
            "rate_factor": 0.7,
            "settled": 0.98,
            "doubt": 0.05,
            "frames": 300,
        },
        "student": {
            "steps": placeholder(int),
            "learning_rate": 2e-3,
            "encoder": "mobilenet_v3",
            "weights": "",
            "height": 288,
            "width": 512,
        },
        "detector": {
            "dae": False,
            "cluster": False,
            "parts": False,
            "layout": False,
            "plates": True,
            "paste": 4,
            "shifts": 5,
            "fish_size": 30,
            "crop": 0.55,
            "zoom": (0.8, 2.0),
            "turn": 20.0,
            "upend": 0.0,
            "relight": 1.0,
            "balance": 0.5,
            "regions": 48,
        },
        "features": {"crops": 1024, "epochs": 20, "batch_size": 32},
        "survey": {"export_frames": 100, "overlay": False},
        "video": {"fps": 5.0},
        "enhance": {"method": "balance", "reference": ""},
        "generate": {"count": 64, "format": "coco", "height": 504, "width": 896},
    }
    return ConfigDict(settings).lock()
