"""A pytest plugin that makes pytest-timeout's limits hold, so that no test can hang the suite.

By itself pytest-timeout raises once, and stops watching a test that has failed. So a test could still wait
for ever in its clean-up, such as the end of `with Popen(...)`, or in a fixture's teardown. Here:

- Setup, call and teardown each get the whole limit.
- At the limit, the child processes that this phase started are killed, and the failure is raised every few
  seconds until the phase ends.
- If that does not end it, or a leftover thread holds up the exit, pytest prints every stack and exits.
  Under `-n`, only the worker exits.
"""

import faulthandler
import os
import signal
from contextlib import suppress

import psutil
import pytest
from pytest_timeout import Settings, is_debugging

_REPEAT_SECONDS = 10
_REPEATS = 6
_SETTINGS, _STDERR = pytest.StashKey[Settings](), pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[_STDERR] = os.dup(2)  # later, it is captured
    # A script's background job, or `nohup`, ignores these, and so would every child that a test signals.
    # A handler keeps pytest as deaf to them, but children do not inherit it.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_unconfigure(config):
    limit = float(config.getini("timeout"))
    faulthandler.dump_traceback_later(min(limit, _REPEAT_SECONDS) * 3, exit=True, file=config.stash[_STDERR])


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(item, settings):
    item.stash[_SETTINGS] = settings
    return (yield)


@pytest.hookimpl(wrapper=True)
def _limit_phase(item):
    if not (settings := item.stash.get(_SETTINGS, None)) or is_debugging():
        return (yield)
    item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)
    fail, earlier = signal.getsignal(signal.SIGALRM), set(psutil.Process().children())

    def expire(*arguments):
        __tracebackhide__ = True
        if not is_debugging():
            _kill(set(psutil.Process().children()) - earlier)
        fail(*arguments)

    repeat = min(settings.timeout, _REPEAT_SECONDS)
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, settings.timeout, repeat)
    stderr = item.config.stash[_STDERR]
    faulthandler.dump_traceback_later(settings.timeout + _REPEATS * repeat, exit=True, file=stderr)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = _limit_phase


def _kill(children):
    for child in children:
        with suppress(psutil.Error):
            for process in [child, *child.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()
