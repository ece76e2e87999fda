import pytest

from support.sshd import Desk


@pytest.fixture
async def desk(tmp_path, monkeypatch):
    async with Desk(tmp_path, monkeypatch) as desk:
        yield desk
