"""Colours code, in the languages that are listed here."""

from fnmatch import fnmatchcase
from functools import cache
from typing import Optional

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers

from .nodes import Tree, spans

# Loading a language takes tens of milliseconds, so a text cannot ask for all that Pygments knows.
_LANGUAGES = (
    "bash c cmake console cpp csharp css docker elixir go haskell html ini java javascript json jsx julia "
    "kotlin lua make markdown nix perl php powershell protobuf pycon python ruby rust scala splus sql swift "
    "terraform toml tsx typescript xml yaml zig"
)
# By the start of a token's type. The first that fits counts.
_STYLES = {
    "Comment.Preproc": "magenta", "Comment": "dim", "Keyword.Type": "cyan", "Keyword": "magenta",
    "Operator.Word": "magenta", "Literal.String": "green", "Literal.Number": "yellow",
    "Name.Function": "blue", "Name.Class": "blue", "Name.Tag": "blue", "Name.Builtin": "cyan",
    "Name.Attribute": "cyan", "Name.Decorator": "yellow", "Generic.Prompt": "dim", "Generic.Heading": "bold",
}  # fmt: skip


@cache
def _known() -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Return the aliases and the file patterns of each listed language."""
    listed = set(_LANGUAGES.split())
    return [(aliases, files) for _, aliases, files, _ in get_all_lexers(plugins=False) if listed & {*aliases}]


def language_of(file_name: str) -> str:
    name = file_name.rpartition("/")[2]
    return next((aliases[0] for aliases, files in _known() if any(fnmatchcase(name, it) for it in files)), "")


def lexer_for(label: str) -> Optional[Lexer]:
    """Load the language that a fence's label begins with, by its name or its files' ending."""
    word = label.lower().replace(",", " ").partition(" ")[0]
    name = next((aliases[0] for aliases, _ in _known() if word in aliases), language_of(f"file.{word}"))
    return _lexer(name) if name else None


@cache
def _lexer(name: str) -> Lexer:
    return find_lexer_class_by_name(name)()


def highlighted(code: str, lexer: Lexer) -> Tree:
    """Return code in colours, or plain if the lexer did not give back every character."""
    pieces = [(_style(str(kind)), text) for _, kind, text in lexer.get_tokens_unprocessed(code)]
    return spans(pieces) if "".join(text for _, text in pieces) == code else [code]


@cache
def _style(kind: str) -> str:
    return next((style for start, style in _STYLES.items() if kind.startswith(f"Token.{start}")), "")
