"""Every target in one SVG: a bar to the right of the line beats it, and one to the left misses it."""

from html import escape
from math import log2

from .registry import Figure
from .report import measured, target

_ROW, _TOP, _WIDTH, _LINE = 20, 44, 1040, 640
_DOUBLING, _MOST_DOUBLINGS = 45, 3


def plot(figures: dict[str, list[Figure]]) -> str:
    """`figures` are by measurement."""
    rows = [(name, each) for name, group in figures.items() for each in group if each.met is not None]
    height = _TOP + _ROW * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LINE - 10, 16, "missed by", "end"),
        _text(_LINE + 10, 16, "better by", "start"),
    ]
    for step in range(-_MOST_DOUBLINGS, _MOST_DOUBLINGS + 1):
        x = _LINE + step * _DOUBLING
        parts.append(f'<path d="M{x} {_TOP - 4}V{height - 8}" stroke="{"#ddd" if step else "#333"}"/>')
        parts.append(_text(x, _TOP - 10, f"{2 ** abs(step)} x" if step else "target", "middle"))
    edge = _MOST_DOUBLINGS * _DOUBLING + 10
    for row, (name, figure) in enumerate(rows):
        y, length = _TOP + row * _ROW, round(_doublings(figure) * _DOUBLING)
        if not row or rows[row - 1][0] != name:
            parts.append(f'<path d="M10 {y}H{_WIDTH - 10}" stroke="#ddd"/>')
            parts.append(f'<g font-weight="bold">{_text(10, y + 14, name, "start")}</g>')
        parts += [
            f'<rect x="{_LINE + min(0, length)}" y="{y + 3}" width="{max(2, abs(length))}" height="13"'
            f' fill="{"#2b7bba" if figure.met else "#d1495b"}"/>',
            _text(_LINE - edge, y + 14, figure.name.strip(), "end"),
            _text(_LINE + edge, y + 14, f"{measured(figure)} ({target(figure)})", "start"),
        ]
    return "\n".join([*parts, "</svg>\n"])


def _doublings(figure: Figure) -> float:
    """How far it is from its target, up to the edge of the plot."""
    goal = figure.at_least if figure.at_most is None else figure.at_most
    distance = abs(log2(max(figure.value, 1e-9) / max(goal or 0, 1e-9)))
    return min(distance, _MOST_DOUBLINGS) * (1 if figure.met else -1)


def _text(x: int, y: int, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
