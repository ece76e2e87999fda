import pytest

from support.site import Site


@pytest.fixture
def site(model, hub, tmp_path):
    with Site(model, hub, tmp_path) as running:
        yield running
