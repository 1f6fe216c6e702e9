"""The reference page of a dialect."""

from __future__ import annotations

import re
from collections.abc import Mapping

from opgen.emit import suites
from opgen.emit.availability import table_lines
from opgen.emit.coverage import Coverage
from opgen.emit.python import render
from opgen.rules.subject import OpSubject
from opgen.rules.witnesses import Evidence
from opgen.spec.model import Dialect, Verified


def escaped(text: str) -> str:
    """Prose from a spec as Markdown text. Its code spans stay code; it cannot add HTML, links or table cells."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(
        piece.replace("|", r"\|") if i % 2 else re.sub(r"[\\|<>\[\]*`#]", r"\\\g<0>", piece)
        for i, piece in enumerate(pieces)
    )


def code(text: str) -> str:
    """An expression as a code span in a table."""
    return escaped(f"`{text.strip().replace('`', '')}`")


def rule_rows(model: Verified, evidence: Evidence) -> list[tuple[str, str]]:
    checks = [check for i, check in enumerate(model.checks) if i not in evidence.implied]
    return [(f"`{check.name}`" + " (warning)" * check.warning, escaped(check.statement)) for check in checks]


def reference(
    dialect: Dialect, subjects: Mapping[str, OpSubject], evidence: Mapping[str, Evidence], targets: list[Coverage]
) -> str:
    examples = {
        op.full_name: suites.function(subjects[op.full_name], "", case).lines
        for op in dialect.ops
        for case in evidence[op.full_name].examples[:1]
    }
    examples |= {item.full_name: evidence[item.full_name].spellings for item in dialect.declared}
    rules = {
        model.full_name: rule_rows(model, evidence[model.full_name]) for model in (*dialect.declared, *dialect.ops)
    }
    ops = sorted(dialect.ops, key=lambda op: op.name)
    tables = {op.name: table_lines(dialect.availability, op.full_name) if dialect.availability else [] for op in ops}
    return render(
        "reference.md.j2",
        dialect=dialect,
        ops=ops,
        examples=examples,
        rules=rules,
        tables=tables,
        targets=targets,
        code=code,
        text=escaped,
    )
