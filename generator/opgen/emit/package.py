"""The Python package of a dialect."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from opgen.emit import python
from opgen.emit.syntax import OpSyntax, Syntax
from opgen.emit.verifier import inference_body, let_lines, verifier_body
from opgen.rules.checks import string_body
from opgen.rules.sorts import INT, REGION, STR
from opgen.rules.subject import OpSubject
from opgen.rules.witnesses import Evidence
from opgen.spec.model import Attribute, Declared, Dialect, Op, Port, Region, camel

SKELETON_MEMBERS = {"values", "elementwise", "foreign", "missing", "lower_op", "lower_block", "ir", "tuple"}


class Function(NamedTuple):
    name: str
    parameters: list[str]
    returns: str
    body: list[str]


class Functions:
    """The functions of one module. Ops that need the same function share it."""

    def __init__(self) -> None:
        self.by_text: dict[str, Function] = {}

    def add(self, function: Function) -> str:
        return self.by_text.setdefault(repr(function[1:]), function).name

    @property
    def names(self) -> set[str]:
        return {function.name for function in self.by_text.values()}


def declaration(member: Port | Attribute | Region) -> str:
    return f"{member.id}: {(REGION if isinstance(member, Region) else member.sort).annotation}"


def shaped_like(port: Port, item: str, sequence: str = "Sequence[{}]") -> str:
    return {"single": item, "optional": f"{item} | None", "variadic": sequence.format(item)}[port.arity]


def method_name(op: Op) -> str:
    return op.stem + "_" * (op.stem in SKELETON_MEMBERS or keyword.iskeyword(op.stem))


class Package:
    """Its syntax is rendered first, and run, so that the search for negative tests can read and write examples."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.offers = {"types": {*dialect.constants, *(item.sort.name for item in dialect.declared)}}
        self.syntax = Functions()
        self.parsers: dict[str, tuple[str, str, str | None]] = {}
        type_names = {item.sort.name: item.full_name for item in dialect.declared}
        for op in dialect.ops:
            syntax = OpSyntax(op, dialect.directives)
            self.parsers[op.name] = (
                self.syntax.add(Function(f"parse_{op.stem}", ["reader: Reader"], "OpText", syntax.parser())),
                self.syntax.add(Function(f"print_{op.stem}", ["op: OpText"], "str", syntax.printer())),
                syntax.plain(type_names),
            )

    @cached_property
    def namespace(self) -> dict[str, Any]:
        """The package as far as it does not depend on the search: types check all their rules, and ops none."""
        names = python.runtime_namespace() | {"no_rules": None}
        blank = {item.full_name: Evidence([]) for item in self.dialect.declared}
        for template, context in (
            ("types.py.j2", self.types_context(blank, hooks=False)),
            ("functions.py.j2", {"functions": self.syntax.by_text.values()}),
            ("definitions.py.j2", {"ops": [self.definition(op, "no_rules", {}) for op in self.dialect.ops]}),
        ):
            exec("from __future__ import annotations\n" + python.render(template, **context), names)
        return names

    def types_context(self, evidence: Mapping[str, Evidence], hooks: bool = True) -> dict[str, Any]:
        def describe(item: Declared) -> dict[str, Any]:
            def body(uses: frozenset[str], lines: list[str]) -> list[str]:
                needed = uses.union(*(item.lets[name].uses for name in item.lets_for(uses)))
                return [*(f"{a.id} = self.{a.id}" for a in item.attributes if a.id in needed), *lines]

            checked = item if hooks else replace(item, checks=tuple(check for check in item.checks if not check.hooked))
            checks = verifier_body(checked, evidence[item.full_name])
            return {
                "model": item,
                "optional": [
                    a.id for a in item.attributes if all(b.default for b in item.attributes[item.attributes.index(a) :])
                ],
                "parser": Syntax(item).parser(),
                "printer": Syntax(item).printer(item.full_name),
                "lets": {
                    name: body(code.uses, [*let_lines(item, code.uses, set()), f"return {code.text}"])
                    for name, code in item.lets.items()
                },
                "verifier": body(frozenset().union(*(check.uses for check in checked.checks)), checks)
                if checked.checks
                else [],
            }

        return {"constants": self.dialect.constants, "types": [describe(item) for item in self.dialect.declared]}

    def definition(self, op: Op, verifier: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
        def port(port: Port) -> str:
            return f'Port("{port.name}", {port.cls}' + (")" if port.arity == "single" else f', "{port.arity}")')

        def attribute(attribute: Attribute) -> str:
            default = defaults.get(attribute.id)
            extra = ", required=False" * (not attribute.required)
            if isinstance(default, int) or (default is not None and attribute.value in (INT, STR)):
                extra += f", default={default!r}" if isinstance(default, int) else f', default="{string_body(default)}"'
            elif default is not None:
                text = eval(attribute.kind, self.namespace).spell(default)
                extra += f', default={attribute.kind}.unspell("{string_body(text)}")'
            return f'Attribute("{attribute.name}", {attribute.kind}{extra})'

        parser, printer, plain = self.parsers[op.name]
        return {
            "model": op, "verifier": verifier, "parser": parser, "printer": printer, "plain": plain,
            "operands": list(map(port, op.operands)), "results": list(map(port, op.results)),
            "attributes": list(map(attribute, op.attributes)),
        }  # fmt: skip

    def view(self, op: Op, rules: Functions) -> dict[str, Any]:
        """An op's class: its accessors, and what its builder takes and passes on."""
        known = [*map(declaration, op.operands), *map(declaration, op.attributes)]
        last_single = max((i for i, port in enumerate(op.operands) if port.arity == "single"), default=-1)
        positional = [
            f"{port.id}: {shaped_like(port, 'ir.Value')}"
            + {"optional": " = None", "variadic": " = ()"}.get(port.arity, "") * (i > last_single)
            for i, port in enumerate(op.operands)
        ]
        keywords = [f"{a.id}: {builder_annotation(a)}" + " | None = None" * (not a.required) for a in op.attributes]
        results = []
        for port in op.results:
            given = "Type | ir.Type"
            inference = op.inferences.get(port.id)
            taken = {member.id for member in op.members} | {text.partition(":")[0] for text in keywords}
            if inference is None or taken & inference.free.keys():
                keywords.append(f"{port.id}: {shaped_like(port, given)}" + " = None" * (port.arity == "optional"))
                results.append(port.id)
                continue
            free = [f"{key}: {sort.annotation}" for key, sort in inference.free.items()]
            returns = inference.whole.sort.annotation if inference.whole else port.cls.name
            infer = rules.add(
                Function(f"infer_{op.stem}_{port.name}", known + free, returns, inference_body(op, port, inference))
            )
            keywords += [f"{text} | None = None" for text in free]
            if inference.free:
                infer = f"cls._given({infer}, {', '.join(f'{key}={key}' for key in inference.free)})"
            if port.arity == "optional":
                keywords.append(f"{port.id}: {given} | bool = False")
                results.append(f"{infer} if {port.id} is True else {port.id} or None")
            else:
                keywords.append(f"{port.id}: {given} | None = None")
                results.append(f"{port.id} or {infer}")
        return {"model": op, "positional": positional, "keywords": keywords, "results": results}

    def method(self, op: Op, formulas: Functions) -> dict[str, Any]:
        """An op's method in a lowering skeleton."""
        returns = [shaped_like(port, "V") for port in op.results]
        body = "raise self.missing(op)"
        if op.compute:
            numbers = [attribute for attribute in op.attributes if f"math.constant({attribute.id})" in op.compute]
            names = [port.id if re.search(rf"\b{port.id}\b(?!\")", op.compute) else "_" for port in op.operands]
            parameters = ["math: Math[S]", "operands: Sequence[S]", *(f"{number.id}: float" for number in numbers)]
            formula = formulas.add(
                Function(
                    f"compute_{op.stem}", parameters, "S", [f"[{', '.join(names)}] = operands", f"return {op.compute}"]
                )
            )
            bound = f"partial({formula}, {', '.join(f'{n.id}=op.{n.id}' for n in numbers)})" if numbers else formula
            body = f"return self.elementwise(op, {bound}, [{', '.join(port.id for port in op.operands)}])"
        return {
            "model": op, "name": method_name(op), "body": body,
            "parameters": [f"{port.id}: {shaped_like(port, 'V')}" for port in op.operands],
            "returns": f"tuple[{', '.join(returns)}]" if len(returns) > 1 else "".join(returns) or "None",
        }  # fmt: skip

    def files(self, subjects: Mapping[str, OpSubject], evidence: Mapping[str, Evidence]) -> dict[str, str]:
        dialect, rules, formulas = self.dialect, Functions(), Functions()
        definitions, views = [], []
        for op in dialect.ops:
            body = verifier_body(op, evidence[op.full_name])
            verifier = rules.add(
                Function(f"verify_{op.stem}", list(map(declaration, op.members)), "Iterator[Failure]", body)
            )
            definitions.append(self.definition(op, verifier, subjects[op.name].defaults))
            views.append(self.view(op, rules))
        methods = [self.method(op, formulas) for op in dialect.ops if "terminator" not in op.native]
        offers = self.offers | {
            "rules": rules.names, "syntax": self.syntax.names, "definitions": {"DEFINITIONS"},
            "ops": {op.view for op in dialect.ops},
        }  # fmt: skip

        def module(name: str, template: str, summary: str, **context: Any) -> tuple[str, str]:
            siblings = {key: names for key, names in offers.items() if key != name}
            return f"{name}.py", python.module(f"{template}.py.j2", summary, siblings, **context)

        about = f"of the {dialect.name} dialect."
        exports = sorted([*offers["ops"], *(item.sort.name for item in dialect.declared)])
        targets = {camel(target): target for target in dialect.targets}
        return dict(
            [
                module(
                    "__init__",
                    "package",
                    dialect.summary or f"The {dialect.name} dialect.",
                    dialect=dialect,
                    exports=exports,
                ),
                module("types", "types", f"The types, attributes and enums {about}", **self.types_context(evidence)),
                module(
                    "rules", "functions", f"The verifiers and type inference {about}", functions=rules.by_text.values()
                ),
                module(
                    "syntax", "functions", f"The parsers and printers {about}", functions=self.syntax.by_text.values()
                ),
                module("definitions", "definitions", f"What the runtime knows of each op {about}", ops=definitions),
                module("ops", "ops", f"The op classes {about}", views=views),
                module(
                    "lowering",
                    "lowering",
                    f"The lowering skeletons {about}",
                    formulas=formulas.by_text.values(),
                    methods=methods,
                    targets=targets,
                ),
            ]
        ) | {"py.typed": ""}


def builder_annotation(attribute: Attribute) -> str:
    value = attribute.value
    plain = f"Sequence[{value.items[0].annotation}]" if value.name == "list" else value.annotation
    return f"{plain} | ir.Attribute"
