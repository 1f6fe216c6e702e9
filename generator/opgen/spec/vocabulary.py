"""The names that a dialect's specs may use: constraints, classes, traits, and kinds of attribute."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from opgen.rules import sorts
from opgen.rules.checks import compile_expression
from opgen.rules.expressions import ATOM, Code, Scope
from opgen.rules.sorts import BOOL, Sort, list_of
from opgen.rules.syntax import checked_name
from opgen.runtime.definition import Arity
from opgen.runtime.diagnostics import suggest
from opgen.spec import schema
from opgen.spec.constraints import SCALARS, Constraint, Constraints, string_tuple
from opgen.spec.enums import enum_kind, numbered_cases
from opgen.spec.model import Attribute, camel
from opgen.spec.source import Text

KINDS = {
    "i32": sorts.INT, "i64": sorts.INT, "index": sorts.INT, "f32": sorts.FLOAT, "f64": sorts.FLOAT, "bool": BOOL,
    "unit": BOOL, "string": sorts.STR, "attribute": sorts.STR, "type": sorts.TYPE, "elements": sorts.ELEMENTS,
    "ints": sorts.INTS, "indices": sorts.INTS, "strings": list_of(sorts.STR), "dims": sorts.INTS, "shape": sorts.INTS,
    "affine_map": sorts.AFFINE_MAP, "typed": sorts.TYPED, "symbol": sorts.SYMBOL, "symbol_name": sorts.STR,
}  # fmt: skip
DENSE = ("i8", "i16", "i32", "i64", "f32", "f64")
WRAPPER = re.compile(r"\s*(Optional|Variadic|List|Items|Dense)\[(.*)\]\s*", re.S)
TAKEN = {
    "Type",
    "Op",
    "Region",
    "Self",
    "Any",
    "Reader",
    "Iterator",
    "Failure",
    "Parametric",
    "ClassVar",
    "Ints",
    "View",
}
TAKEN |= {"Sequence", "OpDef", "OpText", "Port", "Ports", "Attribute", "Lowering", "Skeleton", "DialectDef", "V", "S"}
TAKEN |= {"None", "True", "False", "DIALECT", "DEFINITIONS", *(sort.name for sort in sorts.BUILTINS.values())}
"""Classes that generated code needs, whatever the spec."""


def constant_name(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper() + "_"


class Vocabulary:
    def __init__(self, libraries: list[schema.Library], dialect: str) -> None:
        """A later library may declare a name anew."""
        self.dialect = dialect
        self.aliases = {name: alias for file in libraries for name, alias in file.constraints.items()}
        self.traits = {name: trait for file in libraries for name, trait in file.traits.items()}
        self.interfaces = {name: interface for file in libraries for name, interface in file.interfaces.items()}
        self.classes: dict[str, Sort] = {"Any": sorts.TYPE, **sorts.CONTAINERS}
        self.parameters = {name: (sorts.CONTAINER_PARAMETERS, set[str]()) for name in ("Tensor", "MemRef", "Vector")}
        """For each class that can be constructed: its parameters, and which of them have defaults."""
        self.parameters["ComplexType"] = {"element": sorts.TYPE}, set()
        self.kinds = {name: (f"kinds.{name.upper()}", sort) for name, sort in KINDS.items()}
        for name in (f"{sign}i{width}" for sign in ("", "s", "u") for width in (8, 16, 32, 64)):
            self.kinds.setdefault(name, (f'kinds.Integer("{name}")', sorts.INT))
        self.loose: set[str] = set()
        """The kinds that print with a space in front, whatever the format says."""
        self.constants: dict[str, str] = {}
        self.scalar_sets: dict[str, str] = {}
        self.names = {name: Code(f'Type("{name}")', sorts.TYPE) for name in SCALARS}
        self.names |= {checked_name(name): Code(f'"{name}"', sorts.STR) for name in (*self.traits, *self.interfaces)}
        self.constraints = Constraints(self.aliases, self.classes, self.scalar_sets, self.condition)

    def condition(self, check: Text, value: Code) -> Code:
        return compile_expression(check, self.scope("a constraint", {"self": value}), BOOL)

    def constant(self, name: Text, suffix: str, code: str) -> str:
        constant = constant_name(checked_name(name)) + suffix
        if self.constants.setdefault(constant, code) != code:
            raise name.fault(f"'{name}' would have the same name in Python as another, {constant}")
        return constant

    def add_enum(self, name: Text, enum: schema.Enum) -> None:
        cases = numbered_cases(name, enum)
        case = Sort("str", cases=tuple(cases))
        self.kinds[name] = (
            self.constant(name, "ENUM", enum_kind(name, enum, cases)),
            list_of(case) if enum.bits else case,
        )

    def wrap_enum(self, name: Text, attribute: Text, brackets: bool) -> None:
        """From here on, the enum is stored as `attribute`."""
        kind, sort = self.kinds[name]
        full = attribute if "." in attribute else f"{self.dialect}.{attribute}"
        code = f'enums.EnumAttribute({kind}, "#{full}", brackets={brackets}, is_native={"." in attribute})'
        self.kinds[name] = self.constant(name, "ATTRIBUTE", code), sort
        self.loose |= set() if brackets else {self.kinds[name][0]}

    def add_scalar_sets(self, classes: set[str]) -> None:
        """Make constraints over scalar types usable as lists in expressions. `classes` are still to be declared."""
        later = Constraints(
            self.aliases, self.classes | dict.fromkeys(classes, sorts.CONTAINERS["Container"]), {}, self.condition
        )
        for name, alias in self.aliases.items():
            if alias.type and not alias.check and name not in classes:
                match later.read(alias.type, within=(name,)).alternatives:
                    case [only] if only.scalars and not only.conditions:
                        self.scalar_sets[name] = self.constant(name, "TYPES", string_tuple(only.scalars))
                        self.names[name] = Code(self.scalar_sets[name], Sort("set", (sorts.TYPE,)), ATOM)

    def add_class(self, name: Text, sort: Sort, parameters: tuple[Attribute, ...], is_type: bool) -> None:
        if sort.name in (*self.classes, *self.aliases, *self.constants, *TAKEN):
            raise name.fault(f"'{name}' would be the class {sort.name}, which is taken", "give it a longer name")
        self.classes[sort.name] = sort
        defaulted = {p.name for p in parameters if not p.required}
        self.parameters[sort.name] = {p.name: p.sort for p in parameters}, set(defaulted)
        if not is_type:
            self.kinds[sort.name] = f"kinds.Declared({sort.name})", sort

    def scope(self, owner: str, names: dict[str, Code]) -> Scope:
        classes = {name: sort for name, sort in (sorts.BUILTINS | self.classes).items() if name != "Any"}
        return Scope(owner, self.names | names, classes)

    def attribute(self, name: Text, spec: schema.Attribute) -> Attribute:
        wrappers, inner = [], str(spec.type)
        while match := WRAPPER.fullmatch(inner):
            wrappers.append(match[1])
            inner = match[2].strip()
        if inner not in self.kinds:
            raise spec.type.fault(
                f"'{inner}' is not a kind of attribute",
                suggest(inner, self.kinds) or f"there are {', '.join(self.kinds)}",
            )
        is_optional = wrappers[:1] == ["Optional"] or inner == "unit"
        kind, sort = self.kinds[inner]
        for wrapper in reversed(wrappers[wrappers[:1] == ["Optional"] :]):
            if wrapper == "Dense" and inner in DENSE and sort.name != "list":
                kind = f'kinds.Dense({kind}, "{inner}")'
            elif wrapper in ("List", "Items") and inner not in ("unit", "elements"):
                item = kind.replace(")", ", bare=True)") if kind.startswith("kinds.Declared") else kind
                kind = f'kinds.{"Array" if wrapper == "List" else "Items"}({item}, "an array of {inner}")'
            else:
                raise spec.type.fault(
                    f"an attribute may be Optional, List or Items of a plain kind, or Dense of {', '.join(DENSE)}"
                )
            sort = list_of(sort)
        default = None if spec.default is None else flattened(spec.default, name)
        if spec.elide and default is None:
            raise name.fault(f"'{name}' has no default to elide")
        if spec.refers_to and sort != sorts.SYMBOL:
            raise spec.refers_to[0].fault("only a symbol refers to an op")
        return Attribute(
            checked_name(name), kind, sort, " ".join(spec.type.split()), is_optional and default is None, default,
            spec.elide, is_loose=kind in self.loose,
        )  # fmt: skip

    def port(self, text: Text) -> tuple[Constraint, Arity]:
        match = WRAPPER.fullmatch(text)
        if match and match[1] in ("Optional", "Variadic"):
            return self.constraints.read(text, *match.span(2)), "optional" if match[1] == "Optional" else "variadic"
        return self.constraints.read(text), "single"


def flattened(value: Any, key: Text) -> Text:
    """A YAML value as text in custom syntax: lists get brackets."""
    if isinstance(value, Text):
        return value
    if not isinstance(value, list):
        raise key.fault(f"'{key}' must be text or a list")
    return key.like(f"[{', '.join(flattened(item, key) for item in value)}]")


def class_name(name: Text, suffix: str = "Type", taken: Collection[str] = ()) -> str:
    """Of a declared type or attribute."""
    return clear_class(checked_name(name, dots=True), suffix, taken)


def clear_class(name: str, suffix: str, taken: Collection[str]) -> str:
    """`suffix` keeps it clear of `taken`, and of the classes Type and Attribute."""
    cls = camel(name)
    return cls + suffix * (cls in ("Type", "Attribute", *taken))
