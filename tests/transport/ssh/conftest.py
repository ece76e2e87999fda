import pytest

from support.sshd import SshUser


@pytest.fixture
async def desk(tmp_path, monkeypatch):
    async with SshUser(tmp_path, monkeypatch) as desk:
        yield desk
