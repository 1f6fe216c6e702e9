"""Compiles whole rules, with their conditions and messages, and `compute` formulas."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from opgen.rules.expressions import AND, ATOM, NOT, Code, Compiler, Scope, combined, negation
from opgen.rules.sorts import BOOL, INT, OP, STR, Sort
from opgen.rules.syntax import Parsed, checked_name
from opgen.runtime.diagnostics import suggest
from opgen.spec import schema
from opgen.spec.source import Text

MESSAGE_PART = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[^{}]+|.", re.S)
HOOK = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*", re.ASCII)
FORMULA_FUNCTIONS = dict.fromkeys(
    ("abs", "cast", "ceil", "erf", "exp", "floor", "log", "round", "rsqrt", "sqrt", "tanh"), 1
)
FORMULA_FUNCTIONS |= {"max": 2, "min": 2, "pow": 2}
FORMULA_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip


@dataclass(frozen=True)
class Check:
    """A compiled rule. All code is Python over the names of the op's operands, attributes, results and lets."""

    name: Text
    broken: Code
    message: Code
    statement: str
    """For the docs."""
    warning: bool = False
    loop: tuple[str, Code] | None = None
    """A variable, and the ops that it runs over."""
    derived: bool = False
    """From a trait, a constraint or an equation, so that it may turn out to be implied by another rule."""
    hooked: bool = False
    counterexample: schema.Example | None = None
    is_equation: bool = False

    @property
    def uses(self) -> frozenset[str]:
        return self.broken.uses | self.message.uses | (self.loop[1].uses if self.loop else frozenset())


def compile_expression(text: Text, scope: Scope, sort: Sort | None = None) -> Code:
    parsed = Parsed(text)
    return Compiler(parsed).expect(parsed.root, scope, sort) if sort else Compiler(parsed).compile(parsed.root, scope)


def escaped(text: str) -> str:
    """`text` as it is written between double quotes in Python."""
    return text.encode("unicode_escape").decode().replace('"', '\\"')


def string_body(text: str) -> str:
    """Likewise, for prose, which is put on one line."""
    return escaped(re.sub(r"\s+", " ", text))


def interpolated(parts: Iterable[str | Code]) -> Code:
    parts = list(parts)
    values = [part for part in parts if isinstance(part, Code)]

    def piece(part: str | Code) -> str:
        if isinstance(part, str):
            return re.sub(r"[{}]", r"\g<0>\g<0>", string_body(part)) if values else string_body(part)
        direct = part.sort in (INT, STR) or part.sort.is_type
        return "{" + (part.text if direct else f"show({part.text})").replace('"', "'") + "}"

    return combined(f'{"f" * bool(values)}"{"".join(map(piece, parts))}"', STR, ATOM, *values)


def compile_message(text: Text, scope: Scope) -> Code:
    parts: list[str | Code] = []
    for match in MESSAGE_PART.finditer(text.rstrip()):
        if match[0] in ("{", "}"):
            raise text.fault(f"'{match[0]}' has no partner", "write {{ or }} for a brace", match.start(), 1)
        if match[1] is None:
            parts.append(match[0][0] if match[0] in ("{{", "}}") else match[0])
            continue
        parsed = Parsed(text, *match.span(1))
        code = Compiler(parsed).compile(parsed.root, scope)
        parts.append(code.text[1:-1] if re.fullmatch(r'"[^"]*"', code.text) else code)
    return interpolated(parts)


def compile_rule(name: Text, rule: schema.Rule, scope: Scope, arguments: list[Code], derived: bool = False) -> Check:
    """A hook is called with `arguments`, by keyword."""
    loop, guards = None, []
    if rule.each:
        parsed = Parsed(rule.each)
        match parsed.root:
            case ast.Compare(left=ast.Name() as target, ops=[ast.In()], comparators=[ops]):
                items = Compiler(parsed).expect(ops, scope, Sort("list", (OP,)))
                variable, scope = Compiler(parsed).bind(target, OP, scope)
                loop = variable, items
            case _:
                raise rule.each.fault("expected `op in OPS`")
    if rule.when:
        parsed = Parsed(rule.when)
        guards.append(Compiler(parsed).expect(parsed.root, scope, BOOL))
        scope = Compiler(parsed).assuming(parsed.root, scope, True)
    if rule.check and not rule.hook:
        holds = compile_expression(rule.check, scope, BOOL)
    elif rule.hook and not rule.check:
        if not HOOK.fullmatch(rule.hook):
            raise rule.hook.fault("a hook is written as package.module:function")
        if rule.counterexample is None:
            raise name.fault(f"rule '{name}' has a hook, so it needs a `counterexample`")
        keywords = ", ".join(f"{code.text}={code.text}" for code in arguments)
        holds = combined(f'hook("{rule.hook}")({keywords})', BOOL, ATOM, *arguments)
    else:
        raise name.fault(f"rule '{name}' needs either `check` or `hook`")
    clauses = (("for ", rule.each), ("if ", rule.when), ("", rule.check or rule.hook))
    statement = ": ".join(f"{word}`{text.strip()}`" for word, text in clauses if text)
    return Check(
        checked_name(name), violation(guards, holds), compile_message(rule.message, scope), statement, rule.warning,
        loop, derived, bool(rule.hook), rule.counterexample,
    )  # fmt: skip


def violation(guards: list[Code], holds: Code) -> Code:
    broken = negation(holds)
    return combined(" and ".join([*(guard.within(AND) for guard in guards), broken]), BOOL, NOT, holds, *guards)


def compile_formula(text: Text, owner: str, names: dict[str, str]) -> str:
    """`compute` as calls of a `Math`. `names` gives the code for each name that it may use."""
    parsed = Parsed(text)

    def apply(function: str, *operands: ast.expr) -> str:
        return f'math.apply("{function}", {", ".join(map(visit, operands))})'

    def visit(node: ast.expr) -> str:
        match node:
            case ast.Name(id=name):
                if name not in names:
                    raise parsed.fault(node, f"{owner} has no operand or number '{name}'", suggest(name, names))
                return names[name]
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return f"math.constant({number + 0!r})"
            case ast.UnaryOp(op=ast.USub()):
                return apply("neg", node.operand)
            case ast.BinOp() if type(node.op) in FORMULA_OPERATORS:
                return apply(FORMULA_OPERATORS[type(node.op)], node.left, node.right)
            case ast.Compare(ops=[relation], comparators=[right]) if type(relation) in FORMULA_OPERATORS:
                return apply(FORMULA_OPERATORS[type(relation)], node.left, right)
            case ast.IfExp():
                return apply("select", node.test, node.body, node.orelse)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name not in FORMULA_FUNCTIONS:
                    raise parsed.fault(
                        node.func, f"`compute` has no function '{name}'", suggest(name, FORMULA_FUNCTIONS)
                    )
                if len(node.args) != FORMULA_FUNCTIONS[name]:
                    raise parsed.fault(node, f"{name} takes {FORMULA_FUNCTIONS[name]} arguments")
                return apply(name, *node.args)
        raise parsed.fault(node, "`compute` takes numbers, + - * / **, one comparison, `a if c else b` and functions")

    return visit(parsed.root)
