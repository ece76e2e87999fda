"""A runtime's command line, to which runbus adds its own flags while it keeps the user's."""

from collections.abc import Mapping
from typing import Optional

from ...rules.refusal import Refusal


def two_prompts() -> Refusal:
    return Refusal("invalid", "its command has a prompt, and --task gives another.", "Launch it with one.")


class Flags:
    """A command split into its program, `words` and prompt. `arities` give the most values of each flag."""

    def __init__(self, command: list[str]) -> None:
        end = command.index("--") if "--" in command else len(command)
        self.program, self.words, self._prompt = command[0], command[1:end], command[end + 1 :]

    def has(self, *names: str) -> bool:
        return any(word.partition("=")[0] in names for word in self.words)

    def has_subcommand(self, arities: Mapping[str, float], *names: str) -> bool:
        """Return whether one of `names` is a word that is no flag's value. An unknown flag takes none."""
        return any(self.words[at] in names for at in self._bare(arities, unknown=0))

    def has_prompt(self, arities: Mapping[str, float]) -> bool:
        return bool(self._bare(arities, unknown=1))

    def values(self, *names: str) -> list[str]:
        return [value for _, _, value in self._find(names) if value is not None]

    def value(self, *names: str) -> Optional[str]:
        return next(reversed(self.values(*names)), None)

    def take(self, *names: str) -> Optional[str]:
        """Remove these flags with their values, and return the last value."""
        value = self.value(*names)
        for start, end, _ in reversed(self._find(names)):
            del self.words[start:end]
        return value

    def drop(self, *switches: str) -> None:
        self.words = [word for word in self.words if word not in switches]

    def drop_prompt(self, arities: Mapping[str, float]) -> None:
        """Remove every word that is neither a flag nor a flag's value. An unknown flag keeps one word."""
        bare = self._bare(arities, unknown=1)
        self.words, self._prompt = [word for at, word in enumerate(self.words) if at not in bare], []

    def command(self, *added: str, prompt: Optional[str] = None) -> list[str]:
        """Return the whole command. The prompt follows `--`, so that it cannot pass for a flag."""
        if prompt and self._prompt:
            raise two_prompts()
        last = [prompt] if prompt else self._prompt
        return [self.program, *self.words, *added, *(["--", *last] if last else [])]

    def _bare(self, arities: Mapping[str, float], unknown: int) -> list[int]:
        """Return the indexes of the words that are neither a flag nor a flag's value."""
        found: list[int] = []
        values_left = 0.0
        for at, word in enumerate(self.words):
            if word.startswith("-"):
                has_value = "=" in word or (word[2:] and word[:2] in arities)
                values_left = 0 if has_value else arities.get(word, unknown)
            elif values_left:
                values_left -= 1
            else:
                found.append(at)
        return found

    def _find(self, names: tuple[str, ...]) -> list[tuple[int, int, Optional[str]]]:
        found: list[tuple[int, int, Optional[str]]] = []
        for at, (word, after) in enumerate(zip(self.words, [*self.words[1:], "-"])):
            name, joined, value = word.partition("=")
            if name in names and joined:
                found.append((at, at + 1, value))
            elif name in names:
                found.append((at, at + 1, None) if after.startswith("-") else (at, at + 2, after))
            elif word[:2] in names:  # a short flag with its value attached
                found.append((at, at + 1, word[2:]))
        return found
