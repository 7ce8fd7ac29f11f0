import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from drivemosaic.cli.app import main

os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this keeps Ray on loopback.
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("DRIVEMOSAIC_TEST_DATA")
    if not folder:
        pytest.skip("DRIVEMOSAIC_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["DRIVEMOSAIC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    import ray

    # One for the whole process: a second cluster looks there for the token that the first one made.
    home = tmp_path_factory.getbasetemp() / "ray-home"
    home.mkdir(exist_ok=True)
    # Without this file, Ray asks the clouds' metadata addresses where it is, even with usage reports off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_worker_niceness", "0")  # On a busy machine, polite workers would starve.
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, log_to_driver=False)
        yield
        ray.shutdown()


@dataclass
class Printed:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def run(capsys):
    """Run the command in this process, and check its exit status."""

    def run_command(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        printed = Printed(*capsys.readouterr())
        assert stopped.value.code == code, printed.stderr
        return printed

    return run_command
