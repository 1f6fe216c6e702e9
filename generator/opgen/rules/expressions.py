"""Checks a rule's expression and writes it as Python.

The output is built from the tree, node by node, out of names that are in scope and operations that are listed
here. No text of a spec is copied into it, so a spec cannot run code.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

from opgen.rules.signatures import FUNCTIONS
from opgen.rules.sorts import BOOL, FLOAT, INT, NONE, NOTHING, RECORDS, STR, Sort, join, list_of
from opgen.rules.syntax import LONGEST_EXPANSION, Parsed, identifier
from opgen.runtime.diagnostics import suggest

CONDITIONAL, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, ATOM = range(9)
ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
ORDER = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
RELATIONS = ORDER | {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
TYPE_CONSTANT = re.compile(r'Type\(("\w+")\)')


class Code(NamedTuple):
    text: str
    sort: Sort
    precedence: int = ATOM
    uses: frozenset[str] = frozenset()
    """The Python names of the operands, attributes and lets that it reads."""
    items: tuple[Code, ...] | None = None
    """Of a list that is written out. Loops over it are unrolled, which is how a trait's rule comes to name values."""

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


class Scope(NamedTuple):
    owner: str
    names: Mapping[str, Code]
    classes: Mapping[str, Sort]
    known: Mapping[str, Sort] = {}
    """The narrower sorts of expressions that a condition has tested, by their code."""
    in_loop: bool = False


def variable(name: str, sort: Sort) -> Code:
    return Code(identifier(name), sort, uses=frozenset([identifier(name)]))


def combined(text: str, sort: Sort, precedence: int, *parts: Code) -> Code:
    return Code(text, sort, precedence, frozenset().union(*(part.uses for part in parts)))


def tuple_of(parts: list[Code], sort: Sort) -> Code:
    text = f"({', '.join(part.text for part in parts)}{',' * (len(parts) == 1)})"
    items = None if any(part.text[0] == "*" for part in parts) else tuple(parts)
    return combined(text, list_of(sort), ATOM, *parts)._replace(items=items)


def folded(function: str, items: tuple[Code, ...]) -> Code | None:
    """A plainer way to write a function of a list that is written out."""
    if len(items) == 1 and function in ("all", "any", "broadcast"):
        return items[0]
    if items and function in ("all", "any"):
        word, level = (" and ", AND) if function == "all" else (" or ", OR)
        return combined(word.join(item.within(NOT) for item in items), BOOL, level, *items)
    if len(items) > 1 and function == "all_equal":
        return combined(" == ".join(item.within(SUM) for item in items), BOOL, COMPARISON, *items)
    return None


def unmetered(text: str) -> str:
    """Code as the docs show it."""
    return re.sub(r"\bmetered(?:\(([\w.]+)\)|(?=\())", r"\1", text)


def negation(code: Code) -> str:
    if code.precedence == NOT:
        return code.text.removeprefix("not ")
    if code.precedence == COMPARISON:
        tree = ast.parse(code.text, mode="eval").body
        opposites = {
            ast.Eq: "!=",
            ast.NotEq: "==",
            ast.In: "not in",
            ast.NotIn: "in",
            ast.Is: "is not",
            ast.IsNot: "is",
        }
        if isinstance(tree, ast.Compare) and len(tree.ops) == 1 and type(tree.ops[0]) in opposites:
            start, written = tree.left.end_col_offset, RELATIONS[type(tree.ops[0])]
            return code.text[:start] + code.text[start:].replace(written, opposites[type(tree.ops[0])], 1)
    return f"not {code.within(COMPARISON)}"


class Compiler:
    def __init__(self, parsed: Parsed) -> None:
        self.parsed, self.fault = parsed, parsed.fault
        self.steps = 0

    def expect(self, node: ast.expr, scope: Scope, sort: Sort) -> Code:
        code = self.compile(node, scope)
        if join(code.sort, sort) != sort:
            raise self.fault(node, f"expected {sort}, but this is {code.sort}")
        return code

    def compile(self, node: ast.expr, scope: Scope) -> Code:
        method = getattr(self, f"on_{type(node).__name__.lower()}", None)
        if method is None:
            raise self.fault(node, "this kind of expression is not part of the rule language")
        code: Code = method(node, scope)
        self.steps += 1
        if max(self.steps, len(code.text)) > LONGEST_EXPANSION:
            raise self.fault(self.parsed.root, f"written out, this is longer than {LONGEST_EXPANSION} characters")
        return code._replace(sort=scope.known.get(code.text, code.sort))

    def assuming(self, node: ast.expr, scope: Scope, truth: bool) -> Scope:
        """The scope in which `node` is known to be true, or false."""
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return self.assuming(node.operand, scope, not truth)
            case ast.BoolOp() if isinstance(node.op, ast.And) == truth:
                for value in node.values:
                    scope = self.assuming(value, scope, truth)
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as test]) if isinstance(test, ast.IsNot) == truth:
                code = self.compile(node.left, scope)
                return scope._replace(known={**scope.known, code.text: code.sort.items[0]})
            case ast.Call(func=ast.Name(id="is_a"), args=[value, ast.Name(id=name)]) if truth:
                return scope._replace(known={**scope.known, self.compile(value, scope).text: scope.classes[name]})
        return scope

    def on_constant(self, node: ast.Constant, scope: Scope) -> Code:
        match node.value:
            case None | True | False:
                return Code(repr(node.value), NONE if node.value is None else BOOL)
            case int() | float() if abs(node.value) < 2**64:
                return Code(repr(node.value), INT if isinstance(node.value, int) else FLOAT)
            case str() if re.fullmatch(r"[\w .|-]*", node.value, re.ASCII):
                return Code(f'"{node.value}"', STR)
        raise self.fault(node, "a constant is a number below 2**64, or a string of letters, digits and _ . | -")

    def on_name(self, node: ast.Name, scope: Scope) -> Code:
        if node.id not in scope.names:
            message = f"{scope.owner} has no operand or attribute '{node.id}'"
            raise self.fault(node, message, suggest(node.id, scope.names))
        return scope.names[node.id]

    def on_attribute(self, node: ast.Attribute, scope: Scope) -> Code:
        value = self.compile(node.value, scope)
        if value.sort.name == "optional":
            raise self.fault(node.value, "this may be absent", "test it first with `is not None`")
        if node.attr not in (members := value.sort.members):
            raise self.fault(node, f"{value.sort} has no '{node.attr}'", suggest(node.attr, members))
        name = node.attr if value.sort.name in RECORDS else identifier(node.attr)
        return combined(f"{value.within(ATOM)}.{name}", members[node.attr], ATOM, value)

    def sequence(self, node: ast.expr, scope: Scope) -> Code:
        code = self.compile(node, scope)
        if code.sort.name != "list":
            raise self.fault(node, f"expected a list, but this is {code.sort}")
        return code

    def on_subscript(self, node: ast.Subscript, scope: Scope) -> Code:
        value = self.sequence(node.value, scope)
        if not isinstance(node.slice, ast.Slice):
            index = self.expect(node.slice, scope, INT)
            if index.text.isdigit() and int(index.text) < len(value.items or ()) and value.items:
                return value.items[int(index.text)]
            return combined(f"{value.within(ATOM)}[{index.text}]", value.sort.items[0], ATOM, value, index)
        limits = [node.slice.lower, node.slice.upper, *([node.slice.step] if node.slice.step else [])]
        parts = [self.expect(limit, scope, INT) if limit else Code("", INT) for limit in limits]
        return combined(f"{value.within(ATOM)}[{':'.join(p.text for p in parts)}]", value.sort, ATOM, value, *parts)

    def common(self, node: ast.expr, *sorts: Sort) -> Sort:
        result = NOTHING
        for sort in sorts:
            if (wider := join(result, sort)) is None:
                raise self.fault(node, f"this mixes {result} and {sort}")
            result = wider
        return result

    def on_list(self, node: ast.List | ast.Tuple, scope: Scope) -> Code:
        parts = [self.compile(item, scope) for item in node.elts]
        return tuple_of(parts, self.common(node, *(part.sort for part in parts)))

    on_tuple = on_list

    def on_unaryop(self, node: ast.UnaryOp, scope: Scope) -> Code:
        if isinstance(node.op, ast.Not):
            value = self.expect(node.operand, scope, BOOL)
            return combined(f"not {value.within(COMPARISON)}", BOOL, NOT, value)
        if not isinstance(node.op, ast.USub):
            raise self.fault(node, "the unary operators are - and not")
        value = self.expect(node.operand, scope, FLOAT)
        return combined(f"-{value.within(ATOM)}", value.sort, SIGN, value)

    def on_binop(self, node: ast.BinOp, scope: Scope) -> Code:
        if not (symbol := ARITHMETIC.get(type(node.op))):
            raise self.fault(node, f"the operators are {' '.join(ARITHMETIC.values())}")
        left, right = self.compile(node.left, scope), self.compile(node.right, scope)
        sort = self.common(node, left.sort, right.sort)
        if sort not in (INT, FLOAT) and (sort.name, symbol) != ("list", "+"):
            raise self.fault(node, f"'{symbol}' does not apply to {sort}")
        sort = FLOAT if symbol == "/" else sort
        level = SUM if symbol in "+-" else PRODUCT
        return combined(f"{left.within(level)} {symbol} {right.within(level + 1)}", sort, level, left, right)

    def on_boolop(self, node: ast.BoolOp, scope: Scope) -> Code:
        level, parts = AND if isinstance(node.op, ast.And) else OR, []
        for value in node.values:
            parts.append(self.expect(value, scope, BOOL))
            scope = self.assuming(value, scope, level == AND)
        text = (" and " if level == AND else " or ").join(part.within(NOT) for part in parts)
        return combined(text, BOOL, level, *parts)

    def on_compare(self, node: ast.Compare, scope: Scope) -> Code:
        nodes = [node.left, *node.comparators]
        parts = [self.compile(side, scope) for side in nodes]
        # A type equals its spelling, so a bare constant need not be made into one.
        texts = [
            TYPE_CONSTANT.sub(r"\1", part.text) if isinstance(side, ast.Name | ast.List | ast.Tuple) and not part.uses
            else part.within(SUM)
            for side, part in zip(nodes, parts, strict=True)
        ]  # fmt: skip
        text = texts[0]
        for i, relation in enumerate(node.ops):
            self.relate(node, relation, parts[i], parts[i + 1])
            text += f" {RELATIONS[type(relation)]} {texts[i + 1]}"
        return combined(text, BOOL, COMPARISON, *parts)

    def relate(self, node: ast.Compare, relation: ast.cmpop, left: Code, right: Code) -> None:
        other = right.sort
        if isinstance(relation, ast.Is | ast.IsNot):
            if left.sort.name != "optional" or other != NONE:
                raise self.fault(node, "`is` only compares an optional value with None")
        elif isinstance(relation, ast.In | ast.NotIn):
            if other.name not in ("list", "set"):
                raise self.fault(node, f"`in` needs a list, not {other}")
            other = other.items[0]
        sort = self.common(node, left.sort, other)
        if type(relation) in ORDER and sort not in (INT, FLOAT):
            raise self.fault(node, f"{sort} has no order")
        for cases, side in ((left.sort.cases, right), (other.cases, left)):
            for word in re.findall(r'"([^"]*)"', side.text) if cases and not side.uses else ():
                if word not in cases:
                    raise self.fault(node, f"'{word}' is not one of {', '.join(cases)}", suggest(word, cases))

    def on_ifexp(self, node: ast.IfExp, scope: Scope) -> Code:
        test = self.expect(node.test, scope, BOOL)
        yes = self.compile(node.body, self.assuming(node.test, scope, True))
        no = self.compile(node.orelse, self.assuming(node.test, scope, False))
        text = f"{yes.within(OR)} if {test.within(OR)} else {no.text}"
        return combined(text, self.common(node, yes.sort, no.sort), CONDITIONAL, test, yes, no)

    def bind(self, target: ast.expr, item: Sort, scope: Scope) -> tuple[str, Scope]:
        """Bring a loop's variables into scope."""
        targets, sorts = (target.elts, item.items) if isinstance(target, ast.Tuple) else ([target], (item,))
        names = [name.id for name in targets if isinstance(name, ast.Name)]
        if len(names) != len(sorts) or len(names) != len(targets) or (len(names) > 1 and item.name != "tuple"):
            raise self.fault(target, f"cannot unpack {item} into this")
        # A trait cannot know the names of the ops that it is on, so a loop's variable may hide one.
        taken = {code.text for code in scope.names.values()} | set(map(identifier, scope.names))
        bound = {}
        for name, sort in zip(names, sorts, strict=True):
            fresh = name
            while identifier(fresh) in taken:
                fresh += "_"
            bound[name] = variable(fresh, sort)
        inner = scope._replace(names={**scope.names, **bound}, in_loop=True)
        return ", ".join(code.text for code in bound.values()), inner

    def on_listcomp(self, node: ast.ListComp | ast.GeneratorExp, scope: Scope) -> Code:
        if len(node.generators) > 2 or any(loop.is_async for loop in node.generators):
            raise self.fault(node, "a comprehension may have at most two plain `for` clauses")
        first = node.generators[0]
        written = self.sequence(first.iter, scope).items
        if written and len(node.generators) == 1 and not first.ifs and isinstance(first.target, ast.Name):
            self.bind(first.target, written[0].sort, scope)
            unrolled = [
                self.compile(node.elt, scope._replace(names={**scope.names, first.target.id: item})) for item in written
            ]
            return tuple_of(unrolled, self.common(node, *(item.sort for item in unrolled)))
        clauses, parts = "", []
        for loop in node.generators:
            parts.append(items := self.sequence(loop.iter, scope))
            if scope.in_loop:
                iterable = f"metered({items.text})"
            elif items.text.startswith(("tuple(zip(", "tuple(enumerate(")) and isinstance(loop.iter, ast.Call):
                iterable = items.text[6:-1]
            else:
                iterable = items.within(OR)
            names, scope = self.bind(loop.target, items.sort.items[0], scope)
            clauses += f" for {names} in {iterable}"
            for condition in loop.ifs:
                parts.append(self.expect(condition, scope, BOOL))
                clauses += f" if {parts[-1].within(OR)}"
                scope = self.assuming(condition, scope, True)
        item = self.compile(node.elt, scope)
        return combined(f"tuple({item.text}{clauses})", list_of(item.sort), ATOM, item, *parts)

    on_generatorexp = on_listcomp

    def on_call(self, node: ast.Call, scope: Scope) -> Code:
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name == "is_a":
            match node.args:
                case [tested, ast.Name(id=cls)] if cls in scope.classes:
                    value = self.compile(tested, scope)
                    return combined(f"isinstance({value.text}, {scope.classes[cls]})", BOOL, ATOM, value)
            raise self.fault(node, f"is_a takes a type and one of {', '.join(scope.classes)}")
        if name not in FUNCTIONS or node.keywords:
            raise self.fault(node.func, "this is not a function of the rule language", suggest(name, FUNCTIONS))
        function = FUNCTIONS[name]
        arguments = [self.compile(argument, scope) for argument in node.args]
        sort = function.result([argument.sort for argument in arguments])
        if sort is None:
            given = ", ".join(str(argument.sort) for argument in arguments)
            raise self.fault(node, f"{name} takes {function.takes}, not ({given})")
        if len(arguments) == 1 and (plain := folded(name, arguments[0].items or ())):
            return plain
        texts = [argument.text for argument in arguments]
        if function.lazy and isinstance(node.args[0], ast.ListComp | ast.GeneratorExp) and not arguments[0].items:
            texts = [texts[0][6:-1]]
        return combined(function.code.format(", ".join(texts)), sort, ATOM, *arguments)
