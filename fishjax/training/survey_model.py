"""Fitting a survey's model to its footage, once."""

import dataclasses
from pathlib import Path

from fishjax import runtime
from fishjax.config.settings import ModelSection, Settings
from fishjax.data import sampling
from fishjax.data.cutouts import read_cutouts
from fishjax.data.frames import Split
from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK, read_json, write_json
from fishjax.training import runs, segmenter
from fishjax.training.self_training import train_unsupervised

_UNUSED_SETTINGS = *segmenter.UNUSED_SETTINGS, "model.threshold"  # That one only recounts.


def fit_model_once(
    settings: Settings,
    files: dict[str, Path],
    workdir: Path,
    cutouts: Path | None = None,
    empty: Path | None = None,
) -> Path:
    """Returns the folder of the survey's model, which is fitted now unless it already is.

    Files that are added later are surveyed, but not learned from. A rerun may leave out `cutouts`
    and `empty`, the flags of those names, once the model is fitted. Other ones are refused, and so
    are other training settings. The caller holds the workdir's lock.
    """
    folder, file_list = workdir / "model", workdir / WORKDIR_MARK / "fitted_to.json"
    if file_list.exists():
        files = {name: files[name] for name in read_json(file_list) if name in files}
    bank = read_cutouts(cutouts) if cutouts else None
    inputs = {
        "--cutouts": segmenter.cutouts_digest(bank),
        "--empty": empty and segmenter.add_empty_frames(settings, Split([], ""), empty).digest,
    }

    def sample() -> Split:
        split = sampling.sample(
            files, settings.survey.frames or settings.stage2.frames, tolerant=True
        )
        return segmenter.add_empty_frames(settings, split, empty)

    if (folder / "model.json").exists():
        before = runs.check_request(workdir, settings, _UNUSED_SETTINGS, {})
        # fishjax 0.3 recorded --empty only as a part of the training data.
        if empty and "--empty" not in before and sample().digest == before["the training data"]:
            before["--empty"] = inputs["--empty"]
        for flag, content in inputs.items():
            if content and content != before.get(flag):
                raise InputError(
                    f"The model in {workdir} was fitted without this {flag}. Leave the flag out "
                    "to keep that model, or use another --workdir to fit a new one."
                )
        return folder

    runtime.reuse_memory()
    split = sample()
    settings = settings.updated({"model.threshold": ModelSection.threshold})
    if runs.is_from_version_0_3(runs.read_request(workdir)):  # Its checkpoints are the paper's.
        settings = dataclasses.replace(settings, auto={**settings.auto, "instances.enabled": False})
    model = segmenter.initial_model(settings, None, with_student=True)
    settings, data = segmenter.prepare(settings, split.frames, bank)
    runs.start_run(
        workdir, settings, _UNUSED_SETTINGS, inputs | {"the training data": split.digest}
    )
    write_json(file_list, list(files))
    segmenter.save(train_unsupervised(settings, model, data, workdir), workdir)
    return folder
