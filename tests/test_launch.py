"""The shell scripts of launch/, with a stand-in for the command that prints what it is given."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The scripts are for Linux hosts.")


def local(tmp_path, count, gpus, last_line=""):
    command = tmp_path / "fishjax"
    command.write_text(f'#!/bin/sh\necho "$2 $CUDA_VISIBLE_DEVICES"\n{last_line}\n')
    command.chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": gpus}
    script = [ROOT / "launch/local.sh", str(count)]
    return subprocess.run(script, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("gpus", "first", "second"), [("4,5,6,7", "4,5", "6,7"), ("0,1,2", "0", "1"), ("", "", "")]
)
def test_each_local_process_gets_its_own_gpus(gpus, first, second, tmp_path):
    result = local(tmp_path, 2, gpus)
    assert result.returncode == 0
    assert sorted(result.stdout.splitlines()) == [f"--shard=0/2 {first}", f"--shard=1/2 {second}"]


def test_too_few_gpus_are_refused(tmp_path):
    result = local(tmp_path, 2, "0")
    assert result.returncode == 1 and "need a GPU each" in result.stderr and not result.stdout


def test_the_failure_of_any_local_process_is_reported(tmp_path):
    assert local(tmp_path, 2, "", 'test "$2" = --shard=0/2').returncode == 1
