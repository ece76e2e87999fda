import asyncio

from runbus.server import upkeep


async def test_a_background_job_that_fails_is_started_again(monkeypatch):
    monkeypatch.setattr(upkeep, "_RETRY_SECONDS", 0)
    starts, third = [], asyncio.Event()

    async def job(controller):
        starts.append(controller)
        if len(starts) < 3:
            raise KeyError
        third.set()
        await asyncio.Future()

    task = asyncio.create_task(upkeep.keep_running(job, "the controller"))
    await third.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and starts == ["the controller"] * 3
