import sys

import pytest

from support.piped_helper import running_node
from support.programs import need


@pytest.fixture(params=["current", "python3.9"])
def node(request, tmp_path_factory):
    python = sys.executable if request.param == "current" else need(request.param)
    # A short path, since tmux keeps its socket here.
    with running_node(tmp_path_factory.mktemp("n"), python) as running:
        yield running


@pytest.fixture(params=["headless", "tmux"])
def headless(request):
    return request.param == "headless" or not need("tmux")


@pytest.fixture
def helper(node):
    return node.connect()


@pytest.fixture
def spool(node, helper):
    return node.start_idle(helper)
