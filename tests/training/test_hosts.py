"""Real processes that train together, on loopback."""

import json
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from fishjax.media import images
from fishjax.training import checkpoints
from tests.helpers import ROOT, losses, run, start, weights

SHORT = "train.steps=6", "train.checkpoint_seconds=0"


def coordinator():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def test_two_hosts_resume_the_run_of_one_and_reach_the_same_result(dataset, tmp_path, monkeypatch):
    one, two, other = (tmp_path / name for name in ("one", "two", "other"))
    flags, save = {"stage": "unsupervised", "dataset": "masks", "data": dataset}, checkpoints.save
    assert run(*SHORT, workdir=one, **flags) == 0

    def interrupted(folder, step, state):
        save(folder, step, state)
        if step == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", interrupted)
        assert run(*SHORT, workdir=two, **flags) == 130
    shutil.copytree(
        one / "pseudo_labels", two / "pseudo_labels", ignore=shutil.ignore_patterns("[2-9]*")
    )

    flags["coordinator"] = coordinator()  # Four devices, which do not divide the batch of 6.
    hosts = [
        start(*SHORT, devices=2, shard=f"{i}/2", workdir=w, **flags)
        for i, w in enumerate((two, other))
    ]
    assert [host.wait(300) for host in hosts] == [0, 0]
    assert not other.exists()
    np.testing.assert_allclose(losses(two)[-4:], losses(one)[-4:], rtol=2e-4)
    np.testing.assert_allclose(
        losses(two, "stage2_round1"), losses(one, "stage2_round1"), rtol=2e-3
    )
    labels = list(one.glob("pseudo_labels/**/*.png"))
    assert len(labels) == 8
    for path in labels:
        ours, theirs = (
            images.decode_image(p.read_bytes(), p) for p in (path, two / path.relative_to(one))
        )
        assert np.abs(np.int32(ours) - theirs).mean() < 1  # Adam magnifies rounding.
    scores = [json.loads((workdir / "metrics.json").read_text()) for workdir in (one, two)]
    assert [s["frames"] for s in scores] == [6, 6]
    assert scores[1]["ap"] == pytest.approx(scores[0]["ap"], abs=0.5)
    kernels = [safetensors.numpy.load(weights(w))["params/decoder/fuse"] for w in (one, two)]
    np.testing.assert_allclose(*kernels, atol=2e-3)

    before, flags["coordinator"] = weights(two), None
    shutil.rmtree(two / "model")
    assert run(*SHORT, workdir=two, **flags) == 0
    assert weights(two) == before


def test_hosts_with_other_settings_both_stop_and_say_so(dataset, trained, tmp_path):
    flags = {"model": trained, "data": dataset, "coordinator": coordinator(), "workdir": tmp_path}
    hosts = [start(f"seed={i}", shard=f"{i}/2", stderr=subprocess.PIPE, **flags) for i in range(2)]
    for host in hosts:
        stderr = host.communicate(timeout=120)[1].decode()
        assert host.returncode == 1 and "The hosts differ" in stderr and "Traceback" not in stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals between processes.")
def test_sigterm_ends_a_process_that_has_joined_a_coordinator():
    code = f"""
import signal, time
from fishjax.training import hosts
hosts.join("{coordinator()}", (0, 1))
signal.raise_signal(signal.SIGTERM)
time.sleep(5)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, timeout=120)
    assert result.returncode == -signal.SIGTERM
