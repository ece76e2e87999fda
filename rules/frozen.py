"""`@frozen` declares a frozen dataclass whose methods are each compiled at their first use.

`dataclass` compiles them at once, in over half a millisecond for each class. A command loads more than a
hundred of the shared types, and uses a few.
"""

from dataclasses import FrozenInstanceError, dataclass, field, fields, is_dataclass, make_dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

T = TypeVar("T")

_METHODS = ("__init__", "__repr__", "__eq__", "__hash__")


class _Uncompiled:
    """Stands for one method. A look-up puts the real one in place, and threads may race to do so."""

    def __init__(self, kind: Any, name: str) -> None:
        self._kind, self._name = kind, name

    def __get__(self, instance: object, owner: object = None) -> object:
        kind, name = self._kind, self._name
        same_fields = [(each.name, each.type, each) for each in fields(kind)]
        twin = make_dataclass(
            kind.__name__,
            same_fields,
            namespace={"__doc__": kind.__doc__},
            frozen=True,
            init=name == "__init__",
            repr=name == "__repr__",
            eq=name in ("__eq__", "__hash__"),
        )
        setattr(kind, name, method := vars(twin)[name])
        return method.__get__(instance, owner)


def _refuse_change(self: object, name: str, *_: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change field {name!r}")


if TYPE_CHECKING:
    from typing import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(field,))
    def frozen(kind: type[T]) -> type[T]: ...

else:

    def frozen(kind):
        """Do what `dataclass(frozen=True)` does, for a class that leaves those methods to it."""
        if own := vars(kind).keys() & {*_METHODS, "__post_init__"}:
            raise TypeError(f"{kind.__name__} has its own {min(own)}, so it needs `dataclass`.")
        kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` works one out from the signature
        # `frozen=True` would compile two methods, so it is given only where a frozen base demands it.
        dataclass(kind, init=False, repr=False, eq=False, frozen=is_dataclass(kind))
        kind.__dataclass_params__.frozen = True
        kind.__setattr__ = kind.__delattr__ = _refuse_change
        for name in _METHODS:
            setattr(kind, name, _Uncompiled(kind, name))
        return kind
