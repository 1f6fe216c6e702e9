"""Checks an op's rewrites and its fold, and compiles them."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from opgen.rules import sorts
from opgen.rules.checks import HOOK, compile_expression
from opgen.rules.expressions import ATOM, Code, Compiler, Scope, combined, variable
from opgen.rules.sorts import BOOL, FLOAT, INT, Sort, join, optional
from opgen.rules.syntax import Parsed, checked_name, identifier, spelling
from opgen.runtime.diagnostics import suggest
from opgen.runtime.patterns import CANONICALIZE, Match, Number, Pattern
from opgen.spec import schema
from opgen.spec.declared import prose
from opgen.spec.model import Attribute, Op, Port, Rewrite
from opgen.spec.source import Text, among
from opgen.spec.vocabulary import Vocabulary


def resolve_fold(op: Op, ops: Mapping[str, Op], vocabulary: Vocabulary) -> Code | None:
    """In the expression, each operand is a number."""
    if not (text := op.written.fold):
        return None
    if not op.is_plain:
        raise text.fault("`fold` needs an op with one result, and no regions or successors")
    if HOOK.fullmatch(text):
        return Code(f'hook("{text}")', sorts.NONE)
    if any(port.arity != "single" for port in op.operands):
        raise text.fault("with optional or variadic operands, `fold` needs a hook", "write package.module:function")
    require_constants(text, ops)
    names = {spelling(member.name): variable(member.name, member.sort) for member in op.members}
    names |= {spelling(port.name): variable(port.name, INT) for port in op.operands}
    code = compile_expression(text, vocabulary.scope(op.name, names))
    if not any(join(code.sort, sort) == sort for sort in (optional(FLOAT), optional(BOOL))):
        raise text.fault(f"a fold gives a number, a condition or None, not {code.sort}")
    return code


def require_constants(text: Text, ops: Mapping[str, Op]) -> None:
    if not any("constant" in op.native for op in ops.values()):
        raise text.fault("this needs a constant", "give one of the dialect's ops the trait ConstantLike")


def number_in(node: ast.expr) -> Number | None:
    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 2**64:
            return number + 0
        case ast.UnaryOp(op=ast.USub()) if (inner := number_in(node.operand)) is not None:
            return -inner
    return None


class RewriteResolver:
    def __init__(self, root: Op, ops: Mapping[str, Op], vocabulary: Vocabulary) -> None:
        """`ops` has each by its name as expressions spell it."""
        self.root, self.ops, self.vocabulary = root, ops, vocabulary
        self.bound: dict[str, Sort] = {}
        self.values = {spelling(port.name): str(port.name) for port in root.operands if port.arity == "single"}
        """The names that stand for values, each with its key at run time."""

    def resolve(self, name: Text, spec: schema.Rewrite) -> Rewrite:
        root = self.root
        if not root.is_plain:
            raise name.fault("a rewrite needs an op with one result, and no regions or successors")
        ports = {port.name: port for port in root.operands if port.arity != "variadic"}
        among(spec.match, ports, "single or optional operand")
        match = {
            str(key): self.pattern(parsed := Parsed(text), parsed.root, ports[key]) for key, text in spec.match.items()
        }
        bound = {key: variable(key, sort) for key, sort in self.bound.items()}
        scope, when = self.vocabulary.scope(f"rewrite {name}", root.names | bound), None
        if spec.when:
            compiler = Compiler(Parsed(spec.when))
            when = compiler.expect(compiler.parsed.root, scope, BOOL)
            scope = compiler.assuming(compiler.parsed.root, scope, True)
        parsed = Parsed(spec.to)
        to = self.replacement(parsed, parsed.root, scope, is_last=True)
        group = checked_name(spec.group) if spec.group else CANONICALIZE
        return Rewrite(checked_name(name), prose(spec.summary), group, match, self.bound, when, to, spec)

    def called(self, parsed: Parsed, node: ast.Call) -> Op:
        name = ast.unparse(node.func)
        if not (op := self.ops.get(name)):
            raise parsed.fault(node.func, f"{self.vocabulary.dialect} has no op '{name}'", suggest(name, self.ops))
        if not op.is_plain or any(port.arity == "variadic" for port in op.operands):
            raise parsed.fault(node.func, "an op in a rewrite has one result, and no variadic, region or successor")
        least = max((i + 1 for i, port in enumerate(op.operands) if port.arity == "single"), default=0)
        if not least <= len(node.args) <= len(op.operands):
            raise parsed.fault(node, f"{name} takes the operands ({', '.join(port.name for port in op.operands)})")
        return op

    def bind(self, parsed: Parsed, node: ast.expr, sort: Sort, is_value: bool) -> str:
        """A name that is known already asks for the same value again."""
        if not isinstance(node, ast.Name) or node.id[0] == "_":
            raise parsed.fault(node, "expected a name to bind", "test its value in `when`")
        name = node.id
        attributes = {spelling(attribute.name): attribute.name for attribute in self.root.attributes}
        if name in self.bound or name in self.root.names:
            known = self.bound.get(name) or self.root.names[name].sort
            keys = (
                self.values if is_value else attributes | {key: key for key in self.bound.keys() - self.values.keys()}
            )
            if name not in keys or not join(known, sort):
                raise parsed.fault(node, f"'{name}' is already the name of something else")
            return keys[name]
        if identifier(name) in (
            *map(identifier, (*self.bound, *self.root.names)),
            *self.vocabulary.classes,
            *self.vocabulary.constants,
        ):
            raise parsed.fault(node, f"'{name}' is taken in the generated code")
        self.bound[name] = sort
        self.values |= {name: name} if is_value else {}
        return name

    def pattern(self, parsed: Parsed, node: ast.expr, port: Port) -> Match:
        if (number := number_in(node)) is not None:
            require_constants(parsed.text, self.ops)
            return number
        if not isinstance(node, ast.Call):
            return self.bind(parsed, node, port.cls, is_value=True)
        op = self.called(parsed, node)
        operands = tuple(self.pattern(parsed, *pair) for pair in zip(node.args, op.operands, strict=False))
        attributes = {spelling(attribute.name): attribute for attribute in op.attributes}
        found = []
        for keyword in node.keywords:
            if not (attribute := attributes.get(keyword.arg or "")):
                raise parsed.fault(
                    keyword, f"{op.name} has no attribute '{keyword.arg}'", suggest(keyword.arg or "", attributes)
                )
            found.append((str(attribute.name), self.bind(parsed, keyword.value, attribute.sort, is_value=False)))
        return Pattern(op.full_name, operands, tuple(found))

    def replacement(self, parsed: Parsed, node: ast.expr, scope: Scope, is_last: bool = False) -> Code:
        """The last op that is made has the type of the result that it replaces."""
        if (number := number_in(node)) is not None:
            require_constants(parsed.text, self.ops)
            return Code(f"_new.constant({number!r})", sorts.TYPE)
        if isinstance(node, ast.Name) and node.id in self.values:
            return Code(f'_new.matched("{self.values[node.id]}")', sorts.TYPE)
        if not isinstance(node, ast.Call):
            hint = suggest(node.id, self.values) if isinstance(node, ast.Name) else None
            raise parsed.fault(node, "expected an operand, a matched value, a number or an op", hint)
        op = self.called(parsed, node)
        operands = [self.replacement(parsed, argument, scope) for argument in node.args]
        [result], inference = op.results, op.inferences.get(op.results[0].id)
        members: list[Port | Attribute] = [*op.attributes, *([] if is_last else [result])]
        known = {spelling(member.name): (member.id, member.sort) for member in members}
        known |= {key: (key, sort) for key, sort in inference.free.items()} if inference and not is_last else {}
        given = {result.id: variable(self.root.results[0].name, sorts.TYPE)} if is_last else {}
        for keyword in node.keywords:
            if keyword.arg not in known:
                raise parsed.fault(
                    keyword, f"{op.name} takes no '{keyword.arg}' here", suggest(keyword.arg or "", known)
                )
            key, sort = known[keyword.arg]
            given[key] = code = Compiler(parsed).expect(keyword.value, scope, sorts.TYPE if key == result.id else sort)
            if sort.cases and not code.uses and code.text[1:-1] not in sort.cases:
                raise parsed.fault(keyword.value, f"this is not one of {', '.join(sort.cases)}")
        needed = [attribute.id for attribute in op.attributes if attribute.required]
        needed += [] if result.id in given else list(inference.free) if inference else [result.id]
        if missing := [key for key in needed if key not in given]:
            raise parsed.fault(node, f"{op.name} needs {', '.join(f'{key}=...' for key in missing)}")
        keywords = "".join(f", {key}={code.text}" for key, code in given.items())
        text = f'_new.op("{op.full_name}", [{", ".join(code.text for code in operands)}]{keywords})'
        return combined(text, sorts.TYPE, ATOM, *operands, *given.values())
