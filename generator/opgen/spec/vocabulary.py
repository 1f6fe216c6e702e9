"""The names that a dialect's specs may use: types, constraints, traits and attribute kinds."""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple

from opgen.rules import sorts
from opgen.rules.expressions import ATOM, COMPARISON, OR, Code, Scope, combined
from opgen.rules.sorts import BOOL, Sort, join, list_of
from opgen.rules.syntax import Parsed, checked_name
from opgen.runtime.definition import Arity
from opgen.runtime.diagnostics import suggest
from opgen.spec import schema
from opgen.spec.model import Attribute, camel
from opgen.spec.source import Text

SCALARS = (
    *("f32", "f16", "bf16", "f64", "index", "i1"),
    *(f"{sign}i{width}" for width in (32, 8, 64, 16, 4) for sign in ("", "s", "u")),
    *("f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"),
)
KINDS = {
    "i32": sorts.INT, "i64": sorts.INT, "index": sorts.INT, "f64": sorts.FLOAT, "bool": BOOL, "unit": BOOL,
    "string": sorts.STR, "attribute": sorts.STR, "type": sorts.TYPE, "elements": sorts.ELEMENTS, "ints": sorts.INTS,
    "indices": sorts.INTS, "strings": list_of(sorts.STR), "dims": sorts.INTS, "shape": sorts.INTS,
    "affine_map": sorts.AFFINE_MAP,
}  # fmt: skip
WRAPPER = re.compile(r"\s*(Optional|Variadic|List|Items)\[(.*)\]\s*", re.S)


class Alternative(NamedTuple):
    """A class, perhaps with the element types that it may have; or with no class, some scalar types."""

    cls: Sort | None
    scalars: tuple[str, ...]
    constant: str | None = None


class Constraint(NamedTuple):
    alternatives: list[Alternative]

    @property
    def cls(self) -> Sort:
        """The narrowest class of the types that it admits."""
        result = sorts.NOTHING
        for alternative in self.alternatives:
            result = join(result, alternative.cls or sorts.TYPE) or sorts.TYPE
        return sorts.TYPE if "|" in result.name else result

    def test(self, value: Code) -> Code | None:
        """What remains to be checked of a value that is known to be of class `cls`."""
        tests = []
        for cls, scalars, constant in self.alternatives:
            parts = [] if cls in (None, self.cls) else [f"isinstance({value.text}, {cls})"]
            if scalars:
                parts.append(f"{value.text}{'.element' * bool(cls)} in {constant or string_tuple(scalars)}")
            if not parts:
                return None
            tests.append(parts)
        simple = len(tests) == len(tests[0]) == 1
        text = " or ".join(f"({' and '.join(parts)})" if len(parts) > 1 else parts[0] for parts in tests)
        return combined(text, BOOL, COMPARISON if simple else OR, value)


def string_tuple(words: Any) -> str:
    quoted = [f'"{word}"' for word in words]
    return f"({', '.join(quoted)}{',' * (len(quoted) == 1)})"


def constant_name(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper() + "_"


class Vocabulary:
    def __init__(self, libraries: list[schema.Library], dialect: schema.Dialect) -> None:
        self.aliases: dict[str, Text] = {
            name: text for file in (*libraries, dialect) for name, text in file.constraints.items()
        }
        self.traits = {name: trait for file in (*libraries, dialect) for name, trait in file.traits.items()}
        self.classes: dict[str, Sort] = {"Any": sorts.TYPE, **sorts.CONTAINERS}
        self.parameters = {name: (sorts.CONTAINER_PARAMETERS, set[str]()) for name in ("Tensor", "MemRef", "Vector")}
        """For each class that can be constructed: its parameters, and which of them have defaults."""
        self.kinds = {name: (f"kinds.{name.upper()}", sort) for name, sort in KINDS.items()}
        self.constants: dict[str, str] = {}
        self.names = {name: Code(f'Type("{name}")', sorts.TYPE) for name in SCALARS}
        self.names |= {checked_name(name): Code(f'"{name}"', sorts.STR) for name in self.traits}
        for name, enum in dialect.enums.items():
            self.add_enum(checked_name(name), enum)

    def add_enum(self, name: Text, enum: schema.Enum) -> None:
        cases = tuple(map(checked_name, enum.cases))
        if len(set(cases)) < len(cases) or (enum.bits and (len(cases) > 31 or "none" in cases)):
            raise name.fault("an enum's cases must differ; a bit enum has at most 31, and none called 'none'")
        constant, case = f"{constant_name(name)}ENUM", Sort("str", cases=cases)
        self.constants[constant] = f"kinds.{'BitEnum' if enum.bits else 'Enum'}({string_tuple(cases)[1:-1]})"
        self.kinds[name] = constant, list_of(case) if enum.bits else case

    def add_scalar_aliases(self) -> None:
        """Make constraints over scalar types usable as lists in expressions."""
        for name, text in self.aliases.items():
            if not self.classes.keys() & set(re.findall(r"\w+", text)) and "[" not in text:
                alternatives = self.constraint(text).alternatives
                if len(alternatives) == 1 and alternatives[0].cls is None:
                    constant = f"{constant_name(checked_name(text.like(name)))}TYPES"
                    self.constants[constant] = string_tuple(alternatives[0].scalars)
                    self.names[name] = Code(constant, Sort("set", (sorts.TYPE,)), ATOM)

    def add_class(self, name: Text, sort: Sort, parameters: tuple[Attribute, ...], is_type: bool) -> None:
        if sort.name in self.classes or sort.name in self.aliases or sort.name in ("Type", "Op", "Region", "Self"):
            raise name.fault(f"'{name}' would be the class {sort.name}, which is taken")
        self.classes[sort.name] = sort
        self.parameters[sort.name] = {p.name: p.value for p in parameters}, {p.name for p in parameters if p.default}
        if not is_type:
            self.kinds[sort.name] = f"kinds.Declared({sort.name})", sort

    def scope(self, owner: str, names: dict[str, Code]) -> Scope:
        return Scope(owner, self.names | names, {name: sort for name, sort in self.classes.items() if name != "Any"})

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
            if wrapper not in ("List", "Items") or inner in ("unit", "elements"):
                raise spec.type.fault("an attribute may be Optional[...], List[...] or Items[...] of a plain kind")
            item = kind.replace(")", ", bare=True)") if kind.startswith("kinds.Declared") else kind
            kind = f'kinds.{"Array" if wrapper == "List" else "Items"}({item}, "an array of {inner}")'
            sort = list_of(sort)
        default = None if spec.default is None else flattened(spec.default, name)
        return Attribute(checked_name(name), kind, sort, spec.type, is_optional and default is None, default)

    def port(self, text: Text) -> tuple[Constraint, Arity]:
        match = WRAPPER.fullmatch(text)
        if match and match[1] in ("Optional", "Variadic"):
            return self.constraint(text, *match.span(2)), "optional" if match[1] == "Optional" else "variadic"
        return self.constraint(text), "single"

    def constraint(
        self, text: Text, start: int = 0, end: int | None = None, within: tuple[str, ...] = ()
    ) -> Constraint:
        parsed = Parsed(text, start, end)

        def visit(node: ast.expr) -> list[Alternative]:
            match node:
                case ast.BinOp(op=ast.BitOr()):
                    both = visit(node.left) + visit(node.right)
                    scalars = tuple(dict.fromkeys(s for a in both if a.cls is None for s in a.scalars))
                    return [a for a in both if a.cls] + [Alternative(None, scalars)] * bool(scalars)
                case ast.Name(id=name) if name in SCALARS:
                    return [Alternative(None, (name,))]
                case ast.Name(id=name) if name in self.classes:
                    return [Alternative(self.classes[name], ())]
                case ast.Name(id=name) if name in within:
                    raise parsed.fault(node, f"constraint '{name}' is defined in terms of itself")
                case ast.Name(id=name) if name in self.aliases:
                    found = self.constraint(self.aliases[name], within=(*within, name)).alternatives
                    return [found[0]._replace(constant=self.names[name].text)] if name in self.names else found
                case ast.Name(id=name):
                    known = [*SCALARS, *self.classes, *self.aliases]
                    raise parsed.fault(node, f"no type or constraint is called '{name}'", suggest(name, known))
                case ast.Subscript():
                    classes, (elements, *more) = visit(node.value), visit(node.slice)
                    if more or elements.cls or not all(a.cls and "element" in a.cls.members for a in classes):
                        raise parsed.fault(node, "brackets give the scalar types of a class that has an `element`")
                    return [elements._replace(cls=alternative.cls) for alternative in classes]
            raise parsed.fault(node, "a constraint is made of names, | and brackets, as in Tensor[f16 | f32]")

        return Constraint(visit(parsed.root))


def flattened(value: Any, key: Text) -> Text:
    """A YAML value as text in custom syntax: lists get brackets."""
    if isinstance(value, Text):
        return value
    if not isinstance(value, list):
        raise key.fault(f"'{key}' must be text or a list")
    return key.like(f"[{', '.join(flattened(item, key) for item in value)}]")


def class_name(name: Text) -> str:
    return camel(checked_name(name))
