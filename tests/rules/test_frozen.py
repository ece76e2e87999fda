from dataclasses import FrozenInstanceError, dataclass, field, replace
from inspect import signature

import msgspec
import pytest

from runbus.rules.frozen import frozen


@pytest.fixture(params=[frozen, dataclass(frozen=True)], ids=["frozen", "dataclass"])
def kinds(request):
    """A class and its subclass, neither used yet. Each test holds for a plain frozen dataclass too."""

    @request.param
    class Point:
        x: int
        secret: str = field(default="s", repr=False, compare=False)

    @request.param
    class Path(Point):
        steps: list[int] = field(default_factory=list[int])

    return Point, Path


def test_it_is_built_compared_and_shown_by_its_fields(kinds):
    point, path = kinds
    assert vars(path(1)) == {"x": 1, "secret": "s", "steps": []} and path(1).steps is not path(1).steps
    assert point(1) == point(x=1, secret="t") != point(2) and point(1) != path(1)
    assert len({point(1), point(1), replace(point(1), x=2)}) == 2
    assert repr(path(1)).endswith("Path(x=1, steps=[])")
    with pytest.raises(TypeError, match="missing 1 required"):
        point()


def test_it_cannot_be_changed(kinds):
    for each in (kind(1) for kind in kinds):
        with pytest.raises(FrozenInstanceError):
            each.x = 2
        with pytest.raises(FrozenInstanceError):
            del each.x


def test_one_that_is_decoded_without_its_constructor_still_compares(kinds):
    first, second = msgspec.json.decode('[{"x": 1}, {"x": 1}]', type=list[kinds[0]])
    assert first == second


def test_its_signature_names_its_fields(kinds):
    assert [*signature(kinds[1]).parameters] == ["x", "secret", "steps"]


def test_a_plain_frozen_dataclass_can_extend_it(kinds):
    @dataclass(frozen=True)
    class Wider(kinds[0]):
        y: int = 0

    assert Wider(1, y=2).y == 2 and kinds[0](1).x == 1


def test_a_class_with_a_method_that_would_be_lost_is_refused():
    with pytest.raises(TypeError, match="its own __post_init__"):
        frozen(type("Checked", (), {"__post_init__": lambda self: None}))
