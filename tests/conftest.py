import secrets

import pytest

from support.hub import Hub, drifted_counters
from support.model import model  # noqa: F401
from support.offline import offline, pytest_itemcollected  # noqa: F401


@pytest.fixture
def hub(tmp_path):
    """A running controller. A test that ends with a fault in its log has failed."""
    with Hub(tmp_path / "hub") as running:
        yield running
    assert "Traceback" not in running.log(), running.log()


@pytest.fixture
def run(hub):
    return hub.client.create_run("work").name


@pytest.fixture(scope="module")
def _lasting_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("shared"), "[limits]\nruns = 10_000") as running:
        yield running


@pytest.fixture
def shared(_lasting_hub):
    """A controller for tests that neither stop it nor change its settings. Each works in its own `room`."""
    earlier = len(_lasting_hub.log())
    yield _lasting_hub
    assert "Traceback" not in _lasting_hub.log()[earlier:], _lasting_hub.log()[earlier:]
    with _lasting_hub.database() as db:
        assert drifted_counters(db) == []


@pytest.fixture
def room(shared):
    """The name of a new run on the shared controller."""
    run = shared.client.create_run(f"room-{secrets.token_hex(4)}")
    yield run.name
    for agent in shared.client.agents(run.id):
        if agent.kind == "launched":
            shared.client.stop_agent(agent.name, reject_waiting=True)
