"""Saved launches."""

import os

import pytest

from runbus.cli.commands import profiles
from runbus.cli.commands.profiles import LaunchProfile
from support.hub import refused


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (made := tmp_path / "runbus" / "profiles").mkdir(parents=True)
    return made


@pytest.fixture
def runbus(shared, folder, tmp_path):
    def runbus(*arguments, cwd=None, **variables):
        return shared.runbus(*arguments, cwd=cwd, env={"XDG_CONFIG_HOME": str(tmp_path), **variables})

    return runbus


def test_a_saved_launch_repeats_with_flags_overriding_and_holds_no_value(shared, room, runbus, folder):
    flags = f"--run {room} --node local --label a --workspace . --headless --may-wake --env KEY=s3cret --json"
    first = runbus("launch", "--save-profile", "p", *flags.split(), "sh", "-c", "echo $KEY $B", cwd=folder).ok
    assert first["may_wake"] and "s3cret" not in (folder / "p.toml").read_text()

    again = ["launch", "--profile", "p", "--label", "b", "--no-may-wake", "--env", "B=2", "--json"]
    assert "'KEY' is not set" in runbus(*again).json["error"]["message"]
    second = runbus(*again, KEY="fresh").ok
    assert (second["label"], second["may_wake"], second["workspace"]) == ("b", False, str(folder))
    shared.becomes(second["name"], "exited")
    assert shared.client.logs(second["name"]) == "fresh 2\n"


def test_one_bad_profile_is_listed_with_its_fault_and_can_be_removed(runbus, folder):
    (folder / "good.toml").write_text('node = "gpu1"\nmay_wake = true\nenv = ["K"]\ncommand = ["a b"]')
    (folder / "typo.toml").write_text('nod = "gpu1"')
    _, good, typo = runbus("profile", "list").out.splitlines()
    assert good.endswith("--node gpu1 --env K --may-wake -- 'a b'") and "'nod' is unknown" in typo
    (folder / "good.toml").write_text('node = "gpu1"')
    assert "COMMAND after --, here and in the profile good" in runbus("launch", "--profile", "good").err
    assert runbus("profile", "remove", "typo").status == 0
    assert [each["name"] for each in runbus("profile", "list", "--json").ok] == ["good"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"may-wake = true", "'may-wake' is unknown"),
        (b'headless = "no"', "headless must be true or false"),
        (b'command = "claude -c"', "command must be a list"),
        (b'adapter = "cloud"', "claude"),
        (b'env = ["KEY=s3cret"]', "List only names"),
        (b'env = "KEY=s3cret"', "List only names"),
        (b'[env]\nKEY = "s3cret"', "List only names"),
        (b'env = [{KEY = "s3cret"}]', "List only names"),
        (b'grant = "1 day"', "12h"),
        (b"\nnode = gpu1", "line 2"),
        (b"task = s3cret", "Put text in quotes"),
        (b'```toml\nnode = "a"\n```', "code fence"),
        ('\r\ntask =\u00a0"s3cret"'.encode(), "line 2, column 7). It has U+00A0 (no-break space)"),
        ("task = “s3cret”".encode(), "left double quotation mark"),
        (b'workspace = "C:\\src"', "single quotes"),
        ('node = "a"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_faulty_profile_is_refused_with_its_file_and_cause(folder, content, words):
    (folder / "p.toml").write_bytes(content)
    message = refused(profiles.read, "p").message
    assert words in message and str(folder / "p.toml") in message and "s3cret" not in message


def test_a_pipe_in_place_of_a_profile_is_not_waited_on(folder):
    os.mkfifo(folder / "p.toml")
    assert refused(profiles.read, "p").code == "bad-profile"


def test_any_text_survives_saving_and_a_windows_editor(folder):
    profile = LaunchProfile(task='"a"\\\n\t\x1b\x7f\u202e\U000e0041 é 😀', command=["x", ""], headless=False)
    profiles.save("p", profile)
    assert profiles.read("p") == profile
    path = folder / "p.toml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert profiles.read("p") == profile


def test_a_name_is_never_a_path_and_a_near_one_is_suggested(folder):
    profiles.save("review", LaunchProfile())
    assert refused(profiles.save, "../p", LaunchProfile()).code == "invalid"
    assert "Did you mean review?" in refused(profiles.read, "reviw").message
