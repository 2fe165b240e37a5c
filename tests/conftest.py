import os

import pytest
import torch

# Two test processes share the machine.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="session")
def isolated_environment(tmp_path_factory):
    os.environ["SQUADTUNE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["SQUADTUNE_DEVICE"] = "cpu"
    for name in (
        "MLFLOW_TRACKING_URI",
        "MLFLOW_EXPERIMENT_NAME",
        "RAY_ADDRESS",
        "SQUADTUNE_PRICE",
        "SQUADTUNE_STORAGE",
    ):
        os.environ.pop(name, None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
