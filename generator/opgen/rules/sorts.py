"""The static types of the rule language. They are called sorts, since "type" means an MLIR type here."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sort:
    name: str
    """int, float, bool, str, None, list, tuple, optional, or the class of a value."""
    items: tuple[Sort, ...] = ()
    members: dict[str, Sort] = field(default_factory=dict, compare=False, repr=False)
    cases: tuple[str, ...] = field(default=(), compare=False)
    """Of an enum: the strings that a value may be."""

    @property
    def is_type(self) -> bool:
        return "is_float" in self.members

    @property
    def annotation(self) -> str:
        inner = [item.annotation for item in self.items]
        match self.name:
            case "list":
                return "Ints" if inner == ["int"] else f"tuple[{inner[0]}, ...]"
            case "optional":
                return f"{inner[0]} | None"
        return f"tuple[{', '.join(inner)}]" if inner else self.name

    def __str__(self) -> str:
        inner = ", ".join(map(str, self.items))
        return f"{self.name} of {inner}" if inner else self.name


def list_of(item: Sort) -> Sort:
    return Sort("list", (item,))


def optional(item: Sort) -> Sort:
    return item if item.name == "optional" else Sort("optional", (item,))


INT, FLOAT, BOOL, STR, NONE = (Sort(name) for name in ("int", "float", "bool", "str", "None"))
NOTHING = Sort("nothing")
"""The item of an empty list."""
INTS = list_of(INT)
TYPE = Sort(
    "Type", members={"is_float": BOOL, "is_integer": BOOL, "is_unsigned": BOOL, "is_signless": BOOL, "width": INT}
)
CONTAINER_PARAMETERS = {"shape": INTS, "element": TYPE}
CONTAINERS = {
    name: Sort(name, members=TYPE.members | CONTAINER_PARAMETERS | {"rank": INT})
    for name in ("Container", "Tensor", "MemRef", "Vector")
}
BUILTINS = {
    "Complex": Sort("ComplexType", members=TYPE.members | {"element": TYPE}),
    "Tuple": Sort("TupleType", members=TYPE.members | {"items": list_of(TYPE)}),
    "Function": Sort("FunctionType", members=TYPE.members | dict.fromkeys(("inputs", "outputs"), list_of(TYPE))),
    **{
        name: Sort(name, members=TYPE.members | {"element": TYPE})
        for name in ("UnrankedTensor", "UnrankedMemRef", "ScalableVector")
    },
}
"""The other classes of builtin types. A spec may use their names for something of its own."""
TYPED, SYMBOL = (Sort(name, members={"type": TYPE}) for name in ("Typed", "Symbol"))
BLOCK = Sort("Block", members={"arguments": list_of(TYPE)})
ELEMENTS = Sort("Elements", members={"type": CONTAINERS["Container"], "is_splat": BOOL})
AFFINE_MAP = Sort("AffineMap", members={"dims": INT, "symbols": INT, "results": INT})
OP = Sort(
    "Op", members={"name": STR, "traits": Sort("set", (STR,)), "operands": list_of(TYPE), "results": list_of(TYPE)}
)
REGION = Sort("Region", members={"arguments": list_of(TYPE), "ops": list_of(OP), "terminator": OP, "blocks": INT})
RECORDS = {sort.name for sort in (TYPED, SYMBOL, ELEMENTS, AFFINE_MAP, OP)}
"""The classes whose members are not renamed to keep clear of Python's names."""


def is_declared(sort: Sort) -> bool:
    return sort != TYPE and sort not in (*CONTAINERS.values(), *BUILTINS.values())


def join(a: Sort, b: Sort) -> Sort | None:
    """The sort that holds values of both, if there is one."""
    if NOTHING in (a, b) or a == b:
        return b if a == NOTHING else a
    if NONE in (a, b):
        return optional(b if a == NONE else a)
    if "optional" in (a.name, b.name):
        inner = join(*(sort.items[0] if sort.name == "optional" else sort for sort in (a, b)))
        return inner and optional(inner)
    if a.name == b.name == "list":
        inner = join(a.items[0], b.items[0])
        return inner and list_of(inner)
    if a.is_type and b.is_type:
        if a.name in CONTAINERS and b.name in CONTAINERS:
            return CONTAINERS["Container"]
        shared = {name: sort for name, sort in a.members.items() if b.members.get(name) == sort}
        either = " | ".join(sorted({*a.name.split(" | "), *b.name.split(" | ")}))
        return TYPE if shared == TYPE.members else Sort(either, members=shared)
    return FLOAT if {a, b} == {INT, FLOAT} else None
