"""JSON to dataclasses and back. Nodes install nothing, so this stands in for a validation library."""

import json
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, Literal, NoReturn, TypeVar, Union, cast, get_args, get_origin

from .refusal import Refusal, quote

T = TypeVar("T")
Loader = Callable[[Any, str], Any]

MAX_DEPTH = 16
_LONGEST_NUMBER = 4300  # characters, as many as the hub can decode
_WORDS: dict[Any, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def parse(raw: Union[bytes, str]) -> Any:
    """Read JSON from outside. Repeated keys, NaN, endless numbers and deep nesting are refused."""
    whole = _whole_number if len(raw) > _LONGEST_NUMBER else None
    try:
        value = json.loads(raw, object_pairs_hook=_unique_keys, parse_constant=_no_constant, parse_int=whole)
    except RecursionError:
        _too_deep()
    except ValueError as error:
        raise Refusal("invalid-json", f"This is not JSON: {error}.", "Send one UTF-8 JSON value.") from None
    _check_depth(value, MAX_DEPTH)
    return value


def encode(value: object) -> bytes:
    """Encode any mix of dataclasses and plain values as compact ASCII JSON."""
    return _ENCODER.encode(value).encode()


def load(kind: type[T], value: object, *, strict: bool = False) -> T:
    """Build `kind` from parsed JSON, checking every type.

    Requests are `strict`: an unknown field or choice is refused by name. Answers are not, so that a
    running agent's tool keeps working after the controller is upgraded.
    """
    return _loader(cast(Any, kind), strict)(value, "")


def one_of(*choices: str) -> Loader:
    """Return a function of a value and its name, which refuses all but these choices."""

    def load_choice(value: Any, path: str) -> Any:
        if value not in choices:
            raise Refusal(
                "invalid", f"{path} cannot be {quote(value)}.", f"Use one of: {', '.join(choices)}."
            )
        return value

    return load_choice


def check_text(text: str, where: str) -> None:
    if "\0" in text:
        raise Refusal("invalid", f"{where} holds a NUL character.", "Remove it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refusal("invalid", f"{where} is not valid Unicode.", "Send text as UTF-8.") from None


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=vars)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {quote(key)} appears twice")
        result[key] = value
    return result


def _whole_number(text: str) -> int:
    if len(text) > _LONGEST_NUMBER:
        raise ValueError("a number is too long")
    return int(text)


def _no_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


def _too_deep() -> NoReturn:
    raise Refusal("invalid-json", f"The JSON nests deeper than {MAX_DEPTH} levels.", "Flatten it.") from None


def _check_depth(value: Any, room: int) -> None:
    kind: Any = value.__class__
    if kind is dict or kind is list:
        if not room:
            _too_deep()
        for child in value.values() if kind is dict else value:
            _check_depth(child, room - 1)


def check_type(kind: Any, value: object, path: str) -> None:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise Refusal("invalid", f"{path or 'The value'} must be {_WORDS[kind]}, not {quote(value)}.")


@cache
def _loader(kind: Any, strict: bool) -> Loader:
    origin: Any = get_origin(kind)
    arguments = get_args(kind)
    if kind is Any:
        return lambda value, path: value
    if origin is Literal:
        return one_of(*arguments) if strict else _scalar(str, strict)
    if type(None) in arguments:
        present = _loader(arguments[0], strict)
        return lambda value, path: None if value is None else present(value, path)
    if origin is list or origin is dict:
        return _container(origin, _loader(arguments[-1], strict))
    return _scalar(kind, strict) if kind in _WORDS else _record(kind, strict)


def _scalar(kind: Any, strict: bool) -> Loader:
    def load_scalar(value: Any, path: str) -> Any:
        check_type(kind, value, path)
        if strict and kind is str:
            check_text(value, path or "The value")
        return value

    return load_scalar


def _container(kind: Any, item: Loader) -> Loader:
    def load_container(value: Any, path: str) -> Any:
        check_type(kind, value, path)
        if kind is list:
            return [item(each, f"{path}[{index}]") for index, each in enumerate(value)]
        if item is _loader(str, True):
            check_text("".join(value), f"A name in {path}")
        return {key: item(each, f"{path}[{quote(key)}]") for key, each in value.items()}

    return load_container


def _record(kind: Any, strict: bool) -> Loader:
    loaders = {field.name: _loader(field.type, strict) for field in fields(kind)}
    required = [f.name for f in fields(kind) if f.default is MISSING and f.default_factory is MISSING]

    def load_record(value: Any, path: str) -> Any:
        check_type(dict, value, path)
        prefix = f"{path}." if path else ""
        found: dict[str, Any] = {}
        for name, each in value.items():
            if name in loaders:
                found[name] = loaders[name](each, prefix + name)
            elif strict:
                known = ", ".join(loaders)
                raise Refusal("unknown-field", f"{quote(prefix + name)} is unknown.", f"Known here: {known}.")
        for name in required:
            if name not in found:
                raise Refusal("invalid", f"{prefix}{name} is missing.", "Add it.")
        return kind(**found)

    return load_record
