"""The statements of a verifier, and of the functions that infer result types."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.emit.functions import indented
from opgen.rules.expressions import Code
from opgen.rules.witnesses import Evidence
from opgen.spec.model import Verified


def let_lines(model: Verified, uses: frozenset[str], defined: set[str]) -> Iterator[str]:
    """Define each let just before its first use, when the rules that guard it have been checked."""
    for name in model.lets_for(uses):
        if name not in defined:
            defined.add(name)
            yield f"{name} = {model.lets[name].text}"


def verifier_body(model: Verified, evidence: Evidence) -> list[str]:
    lines: list[str] = []
    defined: set[str] = set()
    for i, check in enumerate(model.checks):
        lines += let_lines(model, check.uses, defined)
        name = check.name
        if i in evidence.implied:
            earlier = evidence.implied[i]
            lines.append(f"# No case was found that breaks {name} alone.")
            name = name if earlier is None else model.checks[earlier].name
        options = (
            ", warning=True" * check.warning
            + ", needs_all=True" * check.is_equation
            + (f", at={check.loop[0]}" if check.loop else "")
        )
        stops = i in evidence.final and not check.warning and i < len(model.checks) - 1
        test = [f"if {check.broken.text}:", f'    yield Failure("{name}", {check.message.text}{options})']
        test += ["    return"] * stops
        lines += [f"for {check.loop[0]} in {check.loop[1].text}:", *indented(test)] if check.loop else test
    return lines or ["yield from ()"]


def returning(model: Verified, code: Code) -> list[str]:
    """The body of a function whose value is `code`."""
    return [*let_lines(model, code.uses, set()), f"return {code.text}"]
