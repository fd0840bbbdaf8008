"""A real survey whose model is replaced by one that has learned from corrections."""

import jax

from fishjax.config.loading import default_settings
from fishjax.inference import model_folder
from fishjax.main import main
from fishjax.survey import learning, reopening
from tests.helpers import table
from tests.survey.scenes import labels


def test_the_same_survey_command_goes_on_with_the_learned_model(
    survey, out, tmp_path, monkeypatch, predictions, caplog
):
    def fine_tune(settings, model, frames, workdir, on_progress):
        variables = model_folder.read_variables(model)
        variables["params"] = jax.tree.map(lambda weights: weights / 2, variables["params"])
        model_folder.save_model(workdir / "model", model_folder.read_settings(model), variables)
        return workdir / "model"

    monkeypatch.setattr("fishjax.training.corrections.fine_tune", fine_tune)
    (names := tmp_path / "names.csv").write_text("track,species\n2,not a fish\n")
    (edits := tmp_path / "edits.csv").write_text("action,file,frame\nverify,a.mp4,30\n")
    assert survey(names=names) == 0
    assert f"--stage=review --workdir={out}" in caplog.messages[-1]
    assert main(["--stage=edit", f"--workdir={out}", f"--edits={edits}"]) == 0
    with reopening.reopen(out) as store:
        model = learning.learn(store, default_settings(), lambda *_: None)
        assert reopening.find_model(store) == model
    predictions.clear()
    assert survey(names=names) == 0 and not predictions
    assert labels(out) == {5: "fish", 6: "not a fish", 7: "fish", 8: "fish"}
    assert [table(out / "maxn.csv")[0][k] for k in ("maxn", "verified")] == ["1", "true"]
