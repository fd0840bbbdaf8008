import os
import shutil
import tempfile

import hypothesis
import pytest

# Set before any import reads them, and inherited by the commands that tests start.
os.environ["HF_HUB_OFFLINE"] = "1"
_IS_CONTROLLER = "PYTEST_XDIST_WORKER" not in os.environ
if _IS_CONTROLLER:  # The workers share one cache, since compiling takes most of the tests' time.
    os.environ["FISHJAX_CACHE"] = tempfile.mkdtemp(prefix="fishjax-tests-")
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"

hypothesis.settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_unconfigure():
    if _IS_CONTROLLER:
        shutil.rmtree(os.environ["FISHJAX_CACHE"], ignore_errors=True)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A small `masks` dataset. Tests that change it work on a copy."""
    from tests.helpers import write_dataset

    return write_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def trained(dataset, tmp_path_factory):
    """The workdir of a stage 1 run on `dataset`."""
    from tests.helpers import run

    workdir = tmp_path_factory.mktemp("stage1")
    assert run(dataset="masks", data=dataset, workdir=workdir) == 0
    return workdir
