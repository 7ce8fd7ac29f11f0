import shutil

import pytest
from chat_server import ChatServer
from made_up import clock_video


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ChatServer() as serving:
        yield serving
        serving.shutdown()


@pytest.fixture(scope="session")
def _three_clips(tmp_path_factory):
    return clock_video(tmp_path_factory.mktemp("drive") / "a.mp4", 30)


@pytest.fixture
def fleet(_three_clips, tmp_path):
    (tmp_path / "fleet/week1").mkdir(parents=True)
    shutil.copy(_three_clips, tmp_path / "fleet/week1")
    return tmp_path / "fleet"


@pytest.fixture
def caption(run, server, fleet, tmp_path):
    """Run the command on the fleet, against the server, into c.csv."""

    def run_caption(*arguments, code=0):
        return run("caption", fleet, "-o", tmp_path / "c.csv", "--url", server.url, *arguments, code=code)

    return run_caption
