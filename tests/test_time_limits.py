"""No test can hang the suite. Each case runs a pytest of its own, as a script's background job."""

import re
import sys

import pytest

from support.hub import run_command
from support.offline import run_offline
from support.processes import is_running
from support.programs import ROOT

_PRELUDE = """
import os, signal, subprocess, sys, threading, time
import pytest
from support.offline import run_offline

def forever():
    threading.Event().wait()
"""


@pytest.fixture
def run_tests(tmp_path):
    def run(source, limit=1):
        (tmp_path / "pytest.ini").write_text(f"[pytest]\ntimeout = {limit}\n")
        (tmp_path / "test_them.py").write_text(_PRELUDE + source)
        plugins = ["-p", "pytest_timeout", "-p", "support.time_limits"]
        command = [sys.executable, "-m", "pytest", *plugins, "-v", "--tb=line", f"--basetemp={tmp_path}/t"]
        env = {"PATH": "/usr/bin:/bin", "PYTHONPATH": f"{ROOT}/tests", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = run_command(["sh", "-c", '"$@" & wait $!', "sh", *command], env, cwd=tmp_path)
        done.outcomes = re.findall(r"^test_them.py::test_(\w+) ([A-Z]+)", done.out, re.MULTILINE)
        return done

    return run


def test_a_child_can_be_interrupted_though_pytest_ignores_the_signal(run_tests):
    source = """
def test_interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    child = subprocess.Popen(["sleep", "600"])
    child.send_signal(signal.SIGINT)
    assert child.wait() == -signal.SIGINT
"""
    assert run_tests(source, limit=20).outcomes == [("interrupt", "PASSED")]


def test_a_hang_in_any_phase_fails_that_test_and_the_next_one_runs(run_tests, tmp_path):
    done = run_tests("""
@pytest.fixture
def bad_setup():
    forever()

@pytest.fixture
def bad_teardown():
    yield
    forever()

def test_setup(bad_setup): pass

def test_teardown_after_a_failure(bad_teardown):
    assert False

def test_clean_up():
    try:
        forever()
    finally:
        forever()

def test_child():
    with subprocess.Popen(["sh", "-c", "sleep 600 & echo $! > grandchild; wait"]) as child:
        child.wait()

def test_pipe_held_by_an_orphan():
    subprocess.run(["sh", "-c", "while echo; do sleep 0.1; done &"], capture_output=True)

def test_next(): pass
""")
    assert done.outcomes == [
        ("setup", "ERROR"),
        ("teardown_after_a_failure", "FAILED"),
        ("teardown_after_a_failure", "ERROR"),
        ("clean_up", "FAILED"),
        ("child", "FAILED"),
        ("pipe_held_by_an_orphan", "FAILED"),
        ("next", "PASSED"),
    ], done.out + done.err
    assert not is_running(int((tmp_path / "grandchild").read_text()))


def test_a_hang_in_the_offline_namespace_ends_with_all_that_it_started(run_tests, tmp_path):
    run_offline(["true"], tmp_path)  # skips where there are no namespaces
    source = """
reading, writing = os.pipe()

def test_offline(tmp_path):
    try:
        run_offline(["sh", "-c", "(setsid sleep 600 &); echo up; sleep 600"], tmp_path, stdout=writing)
    finally:
        os.close(writing)

def test_nothing_holds_its_output():
    assert open(reading).read() == "up\\n"
"""
    assert run_tests(source, limit=3).outcomes == [
        ("offline", "FAILED"),
        ("nothing_holds_its_output", "PASSED"),
    ]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); forever()", id="no signals"
        ),
        pytest.param("threading.Thread(target=forever).start()", id="leftover thread"),
    ],
)
def test_what_cannot_be_interrupted_ends_the_run_with_its_stack(run_tests, body):
    done = run_tests(f"def test_it(): {body}", limit=0.5)
    assert done.status == 1 and "in forever" in done.err, done.out + done.err
