import secrets

import pytest

from support.hub import Hub
from support.model import model  # noqa: F401
from support.offline import offline, pytest_itemcollected  # noqa: F401
from support.podman import podman  # noqa: F401
from support.repos import Clone
from support.slurm import slurm  # noqa: F401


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
    with _lasting_hub.checked():
        yield _lasting_hub


@pytest.fixture
def room(shared):
    """The name of a new run on the shared controller."""
    run = shared.client.create_run(f"room-{secrets.token_hex(4)}")
    yield run.name
    shared.stop_launched(run.id)


@pytest.fixture(scope="module")
def _in_process_hub(tmp_path_factory):
    from support.in_process import InProcessHub  # it loads the whole server, which most tests do not need

    with InProcessHub(tmp_path_factory.mktemp("api"), "[limits]\nruns = 10_000") as running:
        yield running


@pytest.fixture
def api(_in_process_hub, tmp_path):
    """A new run on a hub in this process, which the tests of a file share."""
    with _in_process_hub.checked() as hub:
        yield (made := hub.new_api(tmp_path))
        hub.stop_launched(made.run)


@pytest.fixture
def clone(tmp_path):
    """An operator's git repository, with one commit. `api.use_repository(clone)` makes a run on it."""
    return Clone.new(tmp_path / "project")


@pytest.fixture(params=["joined", "launched"])
def new_agent(request, api):
    """Adds an agent to the run of `api`, given a label. The test runs once for each kind of agent."""
    return getattr(api, request.param)


@pytest.fixture
def stand_in(api, tmp_path):
    """Launches an agent whose runtime the test plays, given a label and any other fields of `NewLaunch`."""
    from support.stand_in import StandIn

    made = []

    def launch(label=None, **options):
        made.append(StandIn(api.hub, api.run, tmp_path / f"stand-in-{len(made)}", label, **options))
        return made[-1]

    yield launch
    for each in made:
        each.close()
