import pytest

from runbus.rules.refusal import Refusal
from runbus.transport.ssh.target import Target, parse_target


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("gpu-1.lab", Target("gpu-1.lab")),
        ("ada@gpu:2222", Target("gpu", "ada", 2222)),
        ("ada@corp.example@gpu", Target("gpu", "ada@corp.example")),
        ("[::1]:22", Target("::1", None, 22)),
        ("ada@fe80::1%eth0", Target("fe80::1%eth0", "ada")),
        ("::1", Target("::1")),
        ("ssh://ada@gpu:22", Target("gpu", "ada", 22)),
    ],
)
def test_targets_are_understood(text, target):
    assert parse_target(text) == target


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no host"),
        ("ada@", "no host"),
        ("@gpu", "no user"),
        ("-oProxyCommand=x", "dash"),
        ("ada@-gpu", "dash"),
        ("gpu:0", "port"),
        ("gpu:65536", "port"),
        ("gpu:ssh", "port"),
        ("gpu:", "port"),
        ("gpu:22:33", "no host"),
        ("[gpu]:22", "no host"),
        ("[::1", "no host"),
        ("gpu;id", "no host"),
        ("fe80::1%$(id)", "no host"),
        ("a b@gpu", "no user"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(text, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        parse_target(text)
    assert refused.value.code == "invalid"
