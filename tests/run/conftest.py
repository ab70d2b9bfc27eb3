import pytest

from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100


@pytest.fixture
def log(tmp_path):
    return tmp_path / "job.log"


@pytest.fixture
def one_gpu(node):
    """The environment of a command that was given a GPU."""
    return {**node(Scenario([working_h100(0)])).env, "CUDA_VISIBLE_DEVICES": "0"}
