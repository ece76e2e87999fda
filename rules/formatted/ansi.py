"""Reads a terminal's colour codes. Any other escape stays in the text, where it is shown and not obeyed."""

import colorsys
import re
from collections.abc import Iterator

# tput puts a character set before a code, and gcc and grep put an erasure after it.
CODE = re.compile(r"(?:\x1b\(B)?\x1b\[([0-9;:]{0,64})m(?:\x1b\[K)?")

# Black and white get no colour, since each is unreadable on some background. Nor is "conceal" obeyed.
_COLOURS = ("", "red", "green", "yellow", "blue", "magenta", "cyan", "")
_HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")
# What each code sets.
_EFFECTS = {
    1: ("weight", "bold"), 2: ("weight", "dim"), 22: ("weight", ""),
    3: ("slant", "italic"), 23: ("slant", ""),
    4: ("line", "underline"), 24: ("line", ""),
    39: ("ink", ""), 49: ("ground", ""),
    **{base + n: ("ink", name) for base in (30, 90) for n, name in enumerate(_COLOURS)},
    **{base + n: ("ground", name) for base in (40, 100) for n, name in enumerate(_COLOURS)},
    90: ("ink", "dim"),
}  # fmt: skip
_EXTENDED = {38: "ink", 48: "ground", 58: "unused"}


def without_colours(text: str) -> str:
    return CODE.sub("", text)


def coloured(text: str) -> Iterator[tuple[str, str]]:
    """Yield each stretch of a text with its style."""
    state: dict[str, str] = {}
    for index, part in enumerate(CODE.split(text)):
        if index % 2:
            _apply(part, state)
        else:
            words = [state.get(each) for each in ("ink", "weight", "slant", "line")]
            words.append(state.get("ground") and f"on-{state['ground']}")
            yield " ".join(filter(None, words)), part


def _apply(code: str, state: dict[str, str]) -> None:
    numbers = (int(each or 0) for each in re.split("::|[;:]", code))
    for number in numbers:
        if number == 0:
            state.clear()
        elif number in _EXTENDED:
            state[_EXTENDED[number]] = _nearest(numbers)
        elif number in _EFFECTS:
            state.update([_EFFECTS[number]])


def _nearest(numbers: Iterator[int]) -> str:
    """Read one of 256 colours, or red, green and blue, and name the nearest hue. A grey has none."""
    if next(numbers, 0) == 2:
        parts = [next(numbers, 0) for _ in range(3)]
    elif (index := next(numbers, 0)) < 16:
        return _COLOURS[index % 8]
    elif index < 232:
        parts = [(index - 16) // step % 6 for step in (36, 6, 1)]
    else:
        return ""
    hue, saturation, _ = colorsys.rgb_to_hsv(*parts)
    return _HUES[round(hue * 6) % 6] if saturation > 0.2 else ""
