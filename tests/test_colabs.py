"""Each notebook's code, with its parameters shrunk to a smoke run."""

import json
from unittest import mock

import matplotlib
import pytest

from tests.helpers import ROOT, arguments, picture, record, table

matplotlib.use("agg")


def execute(name, **parameters):
    names = {}
    for cell in json.loads((ROOT / "colabs" / f"{name}.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"]
            exec("".join(cell["source"]), names)
        if cell["metadata"].get("tags") == ["parameters"]:
            assert parameters.keys() <= names.keys()
            names |= parameters
    return names


@pytest.fixture
def frames(dataset):
    return dataset / "train/images"


def test_survey(trained, tmp_path):
    clip = record(tmp_path / "a.mp4", [picture(0, (80, 120, 3))] * 10)
    execute(
        "survey",
        DATA=clip,
        WORKDIR=tmp_path / "out",
        FLAGS=arguments(stage="survey", model=trained),
    )
    assert [row["file"] for row in table(tmp_path / "out/maxn.csv")] == ["a.mp4"]


def test_ops(frames, tmp_path, capsys):
    names = execute("ops", WORKDIR=tmp_path, FLAGS=arguments(data=frames), BATCHES=[2])
    assert {picture.shape for picture in names["shown"].values()} == {(56, 84, 3)}
    assert "batch 2:" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["ops", "species", "survey"])
def test_a_first_run_installs_and_restarts_before_it_imports_anything(name, monkeypatch):
    calls = mock.Mock()
    monkeypatch.setattr("importlib.metadata.distributions", lambda **_: [])
    monkeypatch.setattr("subprocess.run", calls.install)
    monkeypatch.setattr("IPython.get_ipython", lambda: calls)
    with pytest.raises(SystemExit, match="Run all cells again"):
        execute(name, SOURCE="fishjax.whl")
    install, restart = calls.mock_calls
    assert install.args[0][-1].endswith("/fishjax.whl")
    assert restart == mock.call.kernel.do_shutdown(restart=True)
