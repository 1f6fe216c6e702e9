"""Writes imported specs as YAML that reads well."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from textwrap import wrap
from typing import Any

import yaml

PROSE = ("summary", "description")


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_awkward = data.startswith("`") or "`:`" in data
        return self.represent_scalar(
            "tag:yaml.org,2002:str", data, "|" if "\n" in data else ">" if is_awkward else None
        )

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


Dumper.add_representer(str, Dumper.represent_str)


def dumped(name: str, value: Any, left: Sequence[str] = ()) -> str:
    """One key of a file, under a comment on what it lacks."""
    text = yaml.dump(
        {name: value}, Dumper=Dumper, sort_keys=False, default_flow_style=None, width=116, allow_unicode=True
    )
    if not isinstance(value, dict | list) or not any(isinstance(x, dict | list) for x in values_of(value)):
        text = yaml.dump({name: value}, Dumper=Dumper, sort_keys=False, width=116, allow_unicode=True)
    note = wrap(" ".join(f"Not carried over: {'; '.join(left)}.".split()), 116) if left else []
    return "".join(f"# {line}\n" for line in note) + text


def values_of(value: dict[str, Any] | list[Any]) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value


def with_templates(ops: Mapping[str, dict[str, Any]], classes: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Ops of one ODS class that differ only in their prose extend a template, named after that class."""
    bodies = {name: {key: value for key, value in op.items() if key not in PROSE} for name, op in ops.items()}
    keys = {name: (classes[name], repr(body)) for name, body in bodies.items()}
    counts, templates, result = Counter(keys.values()), {}, {}
    for name, op in ops.items():
        if counts[keys[name]] == 1 or not bodies[name]:
            result[name] = op
            continue
        if keys[name] not in templates:
            titles = (f"{classes[name]}{i or ''}" for i in range(2 * len(ops)))
            templates[keys[name]] = title = next(title for title in titles if title not in {*result, *ops})
            result[title] = {"abstract": True} | bodies[name]
        result[name] = {"extends": templates[keys[name]]} | {key: op[key] for key in PROSE if key in op}
    return result
