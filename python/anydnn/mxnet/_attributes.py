"""A node's attributes, which a symbol file holds as text."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from anydnn.errors import InvalidArgumentError, UnsupportedError

T = TypeVar("T")
D = TypeVar("D")

REQUIRED: Any = object()

_FLAGS = {"true": True, "1": True, "false": False, "0": False}
# These tune MXNet's own kernels or place work, and change no result.
_HINTS = {"workspace", "cudnn_off", "cudnn_tune", "ctx_group", "mirror_stage", "force_mirroring"}


def _integer(text: str) -> int:
    number = int(text.strip().removesuffix("L"))  # Python 2 wrote that suffix
    if abs(number) >= 2**31:
        raise ValueError
    return number


def _real(text: str) -> float:
    if math.isnan(number := float(text)):
        raise ValueError
    return number


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("()[] ").split(",") if item.strip()]


class Attributes:
    """Notes which attributes an operator reads, so that every other one can be refused."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._unread = {name for name in texts if not name.startswith("__")} - _HINTS

    def integer(self, name: str, default: D = REQUIRED) -> int | D:
        return self._read(name, _integer, "a 32-bit integer", default)

    def count(self, name: str, default: int = REQUIRED) -> int:
        if (number := self.integer(name, default)) < 1:
            raise InvalidArgumentError(f"{name} must be positive, got {number}")
        return number

    def real(self, name: str, default: D = REQUIRED) -> float | D:
        return self._read(name, _real, "a number", default)

    def flag(self, name: str, default: bool = False) -> bool:
        return self._read(name, lambda text: _FLAGS[text.lower()], "True or False", default)

    def integers(self, name: str, default: tuple[int, ...] = ()) -> tuple[int, ...]:
        def parse(text: str) -> tuple[int, ...]:
            return tuple(map(_integer, _items(text)))

        return self._read(name, parse, "a tuple of 32-bit integers", default) or default

    def optional_integers(self, name: str) -> list[int | None]:
        def parse(text: str) -> list[int | None]:
            return [None if item == "None" else _integer(item) for item in _items(text)]

        return self._read(name, parse, "a tuple of 32-bit integers and None", [])

    def word(self, name: str, choices: str, default: D = REQUIRED) -> str | D:
        """One of the `choices`, which spaces separate."""
        word = self._read(name, str, "a word", default)
        if word != default and word not in choices.split():
            raise UnsupportedError(f"{name}={word} is not supported, only: {choices}")
        return word

    def refuse_flags(self, *names: str) -> None:
        for name in names:
            if self.flag(name):
                raise UnsupportedError(f"{name}=True is not supported")

    def refuse_unread(self) -> None:
        for name in sorted(self._unread):
            if self._texts[name] != "None":
                raise UnsupportedError(f"{name}={self._texts[name]:.80} is not supported")

    def _read(self, name: str, parse: Callable[[str], T], expected: str, default: D) -> T | D:
        self._unread.discard(name)
        text = self._texts.get(name, "None")
        if text == "None":
            if default is REQUIRED:
                raise InvalidArgumentError(f"the attribute {name} is missing")
            return default
        try:
            return parse(text)
        except (ValueError, KeyError):
            raise InvalidArgumentError(f"{name} must be {expected}, got {text!r:.80}") from None
