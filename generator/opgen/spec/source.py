"""Reads YAML into dicts, lists and `Text`, keeping where each scalar was written.

Every scalar stays text until the schema says what it is, so YAML's guesses (`on`, `no`, `0x1`) never apply.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import yaml
from pydantic_core import core_schema

from opgen.runtime.diagnostics import Diagnostic, Error, Place, Source, error, suggest

S = TypeVar("S")
T = TypeVar("T")
DEEPEST = 50
MOST_NODES = 1_000_000
"""In one file, with its aliases expanded. Text counts once more for each ten characters."""
FLOW_HINT = "inside {...} or [...], quote any text that holds brackets, commas or ': '"


class Text(str):
    """A scalar that knows its place."""

    source: Source
    offset: int

    @classmethod
    def of(cls, value: str, source: Source, offset: int) -> Self:
        text = cls(value)
        text.source, text.offset = source, offset
        return text

    def like(self, value: str) -> Text:
        """Derived text, reported at this one's place."""
        return Text.of(value, self.source, self.offset)

    def place(self, index: int = 0, width: int | None = None) -> Place:
        """Where character `index` was written. Folding and quotes move it, so the two texts are aligned."""
        offset, raw = self.offset, self.source.text
        for character in "".join(self[: index + 1].split()):
            found = raw.find(character, offset)
            if found < 0 or raw[offset:found].strip(" \t\n\"'\\|>+-"):
                return self.source.place(self.offset)
            offset = found + 1
        return self.source.place(max(offset - 1, self.offset), width or len(self) - index)

    def fault(self, message: str, hint: str | None = None, index: int = 0, width: int | None = None) -> Error:
        return Error.at(self.place(index, width), message, hint)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.json_or_python_schema(
            core_schema.union_schema([core_schema.str_schema(), core_schema.float_schema(), core_schema.bool_schema()]),
            core_schema.is_instance_schema(cls),
        )


def among(names: Iterable[Text], known: Collection[str], what: str) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            raise name.fault(f"there is no {what} '{name}'", suggest(name, known))
    return tuple(names)


class Faults:
    """Gathers the errors of a run, so that one does not hide the next."""

    def __init__(self) -> None:
        self.found: list[Diagnostic] = []

    @contextmanager
    def kept(self) -> Iterator[None]:
        try:
            yield
        except Error as fault:
            self.found += fault.diagnostics

    def each(self, function: Callable[[Text, S], T], specs: Mapping[Text, S]) -> tuple[T, ...]:
        """`function` of each name and spec, but for those where it fails."""
        found = []
        for name, spec in specs.items():
            with self.kept():
                found.append(function(name, spec))
        return tuple(found)

    def raise_any(self) -> None:
        if self.found:
            raise Error(*dict.fromkeys(self.found))


class Composer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.events = yaml.parse(source.text, yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """The value of each, its size and its height."""
        self.nodes = self.deepest = 0

    def offset(self, mark: Any) -> int:
        starts = self.source.line_starts
        return int(starts[min(mark.line, len(starts) - 1)] + mark.column)

    def fault(self, event: Any, message: str) -> Error:
        return Error.at(self.source.place(self.offset(event.start_mark)), message)

    def children(self, depth: int) -> Iterator[tuple[Any, Any]]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event, self.node(event, depth + 1)

    def reach(self, event: Any, depth: int) -> None:
        if depth > DEEPEST:
            raise self.fault(event, f"YAML nests more than {DEEPEST} deep")
        self.deepest = max(self.deepest, depth)

    def node(self, event: Any, depth: int = 0) -> Any:
        before = self.nodes
        self.nodes += 1
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fault(event, f"no anchor '{event.anchor}' is complete at this point")
            value, size, height = self.anchors[event.anchor]
            self.nodes += size
            if self.nodes > MOST_NODES:
                raise self.fault(event, f"aliases expand this file past {MOST_NODES} nodes")
            self.reach(event, depth + height)
            return value
        outer, self.deepest = self.deepest, 0
        self.reach(event, depth)
        if event.tag:
            raise self.fault(event, f"'{event.tag}' reads as a YAML tag; quote the text that starts with it")
        if isinstance(event, yaml.ScalarEvent):
            self.nodes += len(event.value) // 10
            empty = not event.style and event.value in ("", "~", "null")
            value = None if empty else Text.of(event.value, self.source, self.offset(event.start_mark))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [child for _, child in self.children(depth)]
        else:
            value = self.mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - before, self.deepest - depth
        self.deepest = max(outer, self.deepest)
        return value

    def mapping(self, depth: int) -> dict[Text, Any]:
        entries: dict[Text, Any] = {}
        merged: dict[Text, Any] = {}
        children = self.children(depth)
        for (event, key), (_, value) in zip(children, children, strict=False):
            if not isinstance(key, Text):
                raise self.fault(event, "a key must be a name")
            if key == "<<":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise key.fault("only mappings can be merged")
                    merged = other | merged
            elif key in entries:
                first = next(other for other in entries if other == key)
                raise key.fault(f"duplicate key '{key}'", f"it is first given at {first.place()}")
            else:
                entries[key] = value
        return merged | entries


def load(source: Source) -> Any:
    composer = Composer(source)
    documents: list[Any] = []
    try:
        for event in composer.events:
            if isinstance(event, yaml.NodeEvent):
                if documents:
                    raise composer.fault(event, "a spec file holds one YAML document")
                documents.append(composer.node(event))
    except yaml.MarkedYAMLError as fault:
        place = source.place(composer.offset(fault.problem_mark))
        hint = FLOW_HINT if "flow" in (fault.context or "") else None
        if "mapping values are not allowed" in str(fault.problem):
            hint = "quote text that holds ': ', or leave out the space"
        if "cannot start any token" in str(fault.problem):
            hint = "indent with spaces, and quote text that starts with ` % or @"
        if "\xa0" in source.line(place.line - 1) + source.line(place.line):
            hint = "this line or the one above has a no-break space (U+00A0); type a plain one"
        raise Error(error(place, f"{fault.problem} {fault.context or ''}".strip(), hint)) from None
    except yaml.reader.ReaderError as fault:
        raise Error.at(source.place(min(fault.position, len(source.text))), str(fault.reason)) from None
    return documents[0] if documents and documents[0] is not None else {}
