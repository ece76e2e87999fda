import pytest
from federation.stand_in import StandIn

from support.hub import Hub, drifted_counters
from support.party import Party


@pytest.fixture(scope="session")
def _lasting_federated(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("federated"), "[limits]\nruns = 1000") as running:
        running.client.switch_federation(True, allow_http=True)
        yield running


@pytest.fixture
def home(_lasting_federated):
    """A hub with federation on, for tests that neither stop it nor change its settings."""
    earlier = len(_lasting_federated.log())
    yield _lasting_federated
    assert "Traceback" not in _lasting_federated.log()[earlier:], _lasting_federated.log()[earlier:]
    with _lasting_federated.database() as db:
        assert drifted_counters(db) == []


@pytest.fixture
def party(home):
    return Party(home)


@pytest.fixture
def ours(party):
    return party.join("scout")


@pytest.fixture
def peer(home):
    with StandIn() as running:
        home.client.add_peer(running.url)
        yield running
        home.client.remove_peer(running.url)


@pytest.fixture
def stranger():
    """A host that is no peer. A test in which it gets a request has failed."""
    with StandIn() as running:
        yield running
    assert running.seen == []
