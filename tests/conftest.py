import pytest

from support.hub import Hub


@pytest.fixture
def hub(tmp_path):
    """A running controller. A test that ends with a fault in its log has failed."""
    with Hub(tmp_path / "hub") as running:
        yield running
    assert "Traceback" not in running.log(), running.log()


@pytest.fixture
def run(hub):
    return hub.client.create_run("work").name
