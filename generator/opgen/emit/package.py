"""The Python package of a dialect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from opgen.emit import python, rewrites
from opgen.emit.builders import view
from opgen.emit.functions import Function, Functions, declaration
from opgen.emit.op_syntax import OpSyntax
from opgen.emit.skeletons import method
from opgen.emit.syntax import Syntax
from opgen.emit.verifier import returning, verifier_body
from opgen.rules.expressions import Code
from opgen.rules.subject import OpSubject
from opgen.rules.witnesses import Evidence
from opgen.spec.model import Attribute, Declared, Dialect, Op, Port, camel


def check_class_names(dialect: Dialect) -> None:
    """A spec's class may hide one of the runtime's, unless this dialect's code needs that."""
    ops = dialect.ops
    needed = {"Misshapen"}
    for names, is_used in (
        ("Body", any(op.regions for op in ops)),
        ("Successor", any(op.successors for op in ops)),
        ("Implied", any(op.implied for op in ops)),
        ("Fold Maker Pattern Rewrite TypeVar", any(op.rewrites or op.fold for op in ops)),
        ("Protocol", dialect.interfaces),
    ):
        needed.update(names.split() if is_used else ())
    classes = [
        *((item.name, item.sort.name) for item in dialect.declared),
        *((i.name, i.name) for i in dialect.interfaces),
    ]
    for name, cls in classes:
        if cls in needed or cls in (op.view for op in ops):
            raise name.fault(f"'{name}' would be the class {cls}, which is taken", "give it a longer name")


class Package:
    """Its syntax is rendered first, and run, so that the search for negative tests can read and write examples."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.offers = {"types": {*dialect.constants, *(item.sort.name for item in dialect.declared)}}
        check_class_names(dialect)
        self.syntax = Functions()
        self.spellings: dict[str, dict[str, Any]] = {}
        """What each op's definition says of its syntax."""
        type_names = {
            item.sort.name: item.full_name for item in dialect.declared if Syntax(item).is_bracketed and not item.alias
        }
        for op in dialect.ops:
            syntax = OpSyntax(op, dialect.directives)
            self.spellings[op.name] = {
                "parser": self.syntax.add(Function(f"parse_{op.stem}", ["reader: Reader"], "OpText", syntax.parser())),
                "printer": self.syntax.add(Function(f"print_{op.stem}", ["op: OpText"], "str", syntax.printer())),
                "plain": syntax.plain(type_names),
                "implied": [self.implied(op, port, code) for port, code in op.implied.items()],
                "shown": syntax.always_shown(),
            }

    def implied(self, op: Op, port: str, code: Code) -> tuple[str, str, tuple[str, ...]]:
        members = op.members_for(code.uses)
        function = Function(
            f"imply_{op.stem}_{port}", list(map(declaration, members)), code.sort.annotation, returning(op, code)
        )
        return port, self.syntax.add(function), tuple(member.name for member in members)

    @cached_property
    def namespace(self) -> dict[str, Any]:
        """The package as far as it does not depend on the search: types check all their rules, and ops none."""
        names = python.runtime_namespace() | {"no_rules": None}
        blank = {item.full_name: Evidence([]) for item in self.dialect.declared}
        for template, context in (
            ("types.py.j2", self.types_context(blank, hooks=False)),
            ("functions.py.j2", {"functions": self.syntax.by_text.values()}),
            (
                "definitions.py.j2",
                {
                    "ops": [self.definition(op, "no_rules", {}) for op in self.dialect.ops],
                    "is_native": self.dialect.is_native,
                },
            ),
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
            syntax = Syntax(item, item.defaults)
            return {
                "model": item,
                "optional": [
                    a.id for i, a in enumerate(item.attributes) if not any(b.required for b in item.attributes[i:])
                ],
                "bracketed": syntax.is_bracketed,
                "parser": syntax.parser(),
                "printer": syntax.printer(item.full_name * syntax.is_bracketed),
                "lets": {name: body(code.uses, returning(item, code)) for name, code in item.lets.items()},
                "verifier": body(frozenset().union(*(check.uses for check in checked.checks)), checks)
                if checked.checks
                else [],
            }

        return {"constants": self.dialect.constants, "types": [describe(item) for item in self.dialect.declared]}

    def complete(self, subject: OpSubject) -> None:
        """Give a definition in the namespace its defaults, which could not be read before there was one."""
        context = {"ops": [self.definition(subject.model, "no_rules", subject.defaults)], "is_native": False}
        names: dict[str, Any] = {"__builtins__": self.namespace}
        exec(python.render("definitions.py.j2", **context), names)
        self.namespace["DEFINITIONS"].update(names["DEFINITIONS"])

    def definition(self, op: Op, verifier: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
        def port(port: Port) -> str:
            return f'Port("{port.name}", {port.cls}' + (")" if port.arity == "single" else f', "{port.arity}")')

        def attribute(attribute: Attribute) -> str:
            default = defaults.get(attribute.id)
            extra = ", required=False" * (not attribute.required)
            extra += f", default={python.literal(default)}" * (default is not None)
            if default is not None and attribute.default is not None:
                extra += (
                    ', shown="always"'
                    if attribute.name in spelling["shown"]
                    else ', shown="unless default"' * attribute.elide
                )
            extra += f", refers_to={python.literal(attribute.refers_to)}" * bool(attribute.refers_to)
            return f'Attribute("{attribute.name}", {attribute.kind}{extra})'

        spelling = self.spellings[op.name]
        return spelling | {
            "model": op, "verifier": verifier,
            "operands": list(map(port, op.operands)), "results": list(map(port, op.results)),
            "attributes": list(map(attribute, op.attributes)),
        }  # fmt: skip

    def files(self, subjects: Mapping[str, OpSubject], evidence: Mapping[str, Evidence]) -> dict[str, str]:
        dialect, rules, formulas = self.dialect, Functions(), Functions()
        definitions, views = [], []
        for op in dialect.ops:
            body = verifier_body(op, evidence[op.full_name])
            function = Function(f"verify_{op.stem}", list(map(declaration, op.members)), "Iterator[Failure]", body)
            verifier = "" if dialect.is_native else rules.add(function)
            definitions.append(self.definition(op, verifier, subjects[op.full_name].defaults))
            views.append(view(op, rules))
        methods = [method(op, formulas) for op in dialect.ops]
        offers: dict[str, set[str]] = self.offers | {
            "rules": rules.names, "syntax": self.syntax.names, "definitions": {"DEFINITIONS"},
            "ops": {op.view for op in dialect.ops}, "availability": {"AVAILABILITY"},
            "interfaces": {str(interface.name) for interface in dialect.interfaces},
        }  # fmt: skip

        files = {"py.typed": ""}

        def add(name: str, template: str, summary: str, **context: Any) -> None:
            siblings = {key: names for key, names in offers.items() if key != name and name != "availability"}
            files[f"{name}.py"] = python.module(f"{template}.py.j2", summary, siblings, **context)

        about = f"of the {dialect.name} dialect."
        has_rewrites = any(op.rewrites or op.fold for op in dialect.ops)
        exports = sorted([*offers["ops"], *offers["interfaces"], *(item.sort.name for item in dialect.declared)])
        add(
            "__init__",
            "package",
            dialect.summary or f"The {dialect.name} dialect.",
            dialect=dialect,
            exports=exports,
            has_rewrites=has_rewrites,
        )
        add("types", "types", f"The types, attributes and enums {about}", **self.types_context(evidence))
        add("rules", "functions", f"The verifiers and type inference {about}", functions=rules.by_text.values())
        add(
            "definitions",
            "definitions",
            f"What the runtime knows of each op {about}",
            ops=definitions,
            is_native=dialect.is_native,
        )
        add("ops", "ops", f"The op classes {about}", views=views)
        if has_rewrites:
            add("rewrites", "rewrites", f"The rewrites and folds {about}", **rewrites.module_context(dialect))
        if dialect.interfaces:
            add("interfaces", "interfaces", f"The interfaces {about}", interfaces=dialect.interfaces)
        if dialect.availability:
            add("availability", "availability", f"The tables {about}", availability=dialect.availability)
        if not dialect.is_native:
            add("syntax", "functions", f"The parsers and printers {about}", functions=self.syntax.by_text.values())
            skeletons = {"methods": methods, "targets": {camel(target): target for target in dialect.targets}}
            add(
                "lowering",
                "lowering",
                f"The lowering skeletons {about}",
                formulas=formulas.by_text.values(),
                **skeletons,
            )
        return files
