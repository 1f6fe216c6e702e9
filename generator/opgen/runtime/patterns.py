"""What a generated dialect tells the runtime about its rewrites and folds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

V = TypeVar("V")
Number = int | float
CANONICALIZE = "canonicalize"


class Pattern(NamedTuple):
    """An op that gives a value."""

    op: str
    operands: tuple[Match, ...] = ()
    attributes: tuple[tuple[str, str], ...] = ()
    """Some attributes, each with the name that it binds."""


Match = Pattern | str | int | float
"""A name binds a value, or if it is bound must be that value. A number is a constant."""


class Maker(Protocol[V]):
    """Makes a rewrite's replacement: in IR, or at build time on an example."""

    def matched(self, name: str) -> V: ...

    def constant(self, number: Number) -> V:
        """Of the type of the result that is being replaced."""

    def op(self, name: str, operands: Sequence[V], /, **keywords: Any) -> V:
        """Takes what the op's builder takes."""


class Rewrite(NamedTuple):
    name: str
    op: str
    group: str
    match: Mapping[str, Match]
    """By the name of an operand."""
    apply: Callable[..., Any]
    """Takes a `Maker` and the values of `uses`. Returns the replacement, or None."""
    uses: tuple[str, ...]


class Fold(NamedTuple):
    evaluate: Callable[..., Any]
    uses: tuple[str, ...] | None
    """The operands, attributes and result that `evaluate` takes. A hook has none, and takes the op."""
