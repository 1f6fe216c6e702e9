"""Switching off any one rule of a generated verifier makes a generated test fail."""

import ast
import inspect
import textwrap

import pytest

from checking import ROOT
from opgen.emit.suites import suite_folder
from opgen.runtime import plugins
from opgen.runtime.decoding import decode_type
from opgen.runtime.definition import OpDef
from opgen.runtime.text.reader import BY_INTERNAL
from opgen.runtime.verifier import sound_type
from opgen.testing import suite_cases

CASES = suite_cases(ROOT / "generated/tests")
DIALECTS = [plugins.find("dialects", name) for name in ("migraphx", "rock")]


def rules_in(function):
    """The tree of a verifier, and each `if` in it with the rule that it reports."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    return tree, [(node, node.body[0].value.value.args[0].value) for node in ast.walk(tree) if isinstance(node, ast.If)]


def rules():
    for dialect in DIALECTS:
        for owner in (*dialect.ops, *dialect.declared):
            name = owner.name if isinstance(owner, OpDef) else owner.NAME
            for rule in dict.fromkeys(rule for _, rule in rules_in(owner.verify)[1]):
                yield pytest.param(owner, suite_folder(name), rule, id=f"{name}-{rule}")


def forget_types():
    BY_INTERNAL.clear()
    decode_type.cache_clear()
    sound_type.cache_clear()


@pytest.mark.parametrize(("owner", "folder", "rule"), list(rules()))
def test_the_rules_own_case_fails_without_it(owner, folder, rule, monkeypatch, request):
    [case] = [case for case in CASES if case.file.parent == ROOT / "generated" / folder and case.name == rule]
    assert case.faults() == []
    tree, tests = rules_in(owner.verify)
    for node, name in tests:
        node.test = ast.copy_location(ast.Constant(False), node.test) if name == rule else node.test
    names = dict(owner.verify.__globals__)
    exec(compile(tree, "<mutant>", "exec"), names)
    monkeypatch.setattr(owner.verify, "__code__", names[owner.verify.__name__].__code__)
    request.addfinalizer(forget_types)
    forget_types()
    assert any("was not produced" in fault for fault in case.faults())
