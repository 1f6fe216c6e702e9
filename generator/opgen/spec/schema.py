"""The shape of spec files, as pydantic models. The JSON Schemas that editors use come from these."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError, model_validator

from opgen.runtime.diagnostics import Diagnostic, Error, Source, error, suggest
from opgen.spec.source import Text, load

FORMAT_VERSION = 1
M = TypeVar("M", bound=BaseModel)
Example = dict[Text, Any]


class Node(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=False)

    @model_validator(mode="before")
    @classmethod
    def expand(cls, data: Any) -> Any:
        """`name: i64` is short for `name: {type: i64}`, and a key with no value is as if it were not there."""
        if isinstance(data, Text) and "type" in cls.model_fields:
            return {"type": data}
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}
        return {} if data is None else data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        schema = handler(core)
        return {"anyOf": [schema, {"type": "string" if "type" in cls.model_fields else "null"}]}


def about(description: str, **options: Any) -> Any:
    return Field(description=description, **options)


class Rule(Node):
    check: Annotated[Text | None, about("An expression that holds for valid IR.")] = None
    hook: Annotated[Text | None, about("In place of check: a Python predicate, as module:function.")] = None
    message: Annotated[Text, about("Shown when the rule is broken. {expression} gives a value.")]
    when: Annotated[Text | None, about("The rule applies only if this holds.")] = None
    each: Annotated[Text | None, about("`op in ops`: check each op, and report at it.", alias="for")] = None
    warning: bool = False
    counterexample: Annotated[Example | None, about("Changes to the first example that break this rule.")] = None


class Operand(Node):
    type: Annotated[Text, about("A constraint such as Shaped[f16 | f32], perhaps in Optional[] or Variadic[].")]
    equals: Annotated[Text | None, about("An equation for the type, which a format then need not give.")] = None


class Constraint(Node):
    type: Annotated[Text | None, about("Names joined by |, as in Tensor[f16 | f32]. By default, Any.")] = None
    check: Annotated[Text | None, about("A further condition on `self`, the type.")] = None


class Result(Node):
    """Any other key is an equation for that parameter of the result's type."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Text] = Field(init=False)
    type: Annotated[Text | None, about("A constraint. By default, the class of the first operand.")] = None
    equals: Annotated[Text | None, about("An equation for the whole type.")] = None
    infer: Annotated[dict[Text, Text], about("Parameters that builders choose, but the verifier does not.")] = {}


class Attribute(Node):
    type: Annotated[Text, about("i32, i64, ints, f64, bool, string, type, an enum..., perhaps in Optional[].")]
    default: Any = None
    elide: Annotated[bool, about("As in ODS: the default never prints in custom syntax, and always in generic.")] = (
        False
    )
    refers_to: Annotated[list[Text], about("Of a symbol: the ops that it may name.")] = []


class Region(Node):
    terminator: Annotated[Text | None, about("The op that ends the block. A bare one may be left out.")] = None
    optional: Annotated[bool, about("It may have no block.")] = False
    variadic: Annotated[bool, about("Any number of regions. Only the last may be.")] = False
    blocks: Literal["one", "any"] = "one"


class Successor(Node):
    operands: Annotated[Text | None, about("The operand that becomes the block's arguments.")] = None
    variadic: Annotated[bool, about("Any number of blocks. Only the last may be.")] = False
    segments: Annotated[Text | None, about("Of a variadic: the attribute that divides `operands` among them.")] = None


class Row(Node):
    types: Annotated[list[Text], about("An element type or a set for each column. A set is one member throughout.")]
    any_of: Annotated[list[Text], about("Profiles, or extensions, of which the target needs one.")] = []
    all_of: Annotated[list[Text], about("Or all. A set stands for the extensions of its member.")] = []
    since: Annotated[Text | None, about("A version. By default, the first that has the row's extensions.")] = None


class Table(Node):
    columns: Annotated[list[Text] | None, about("The operands and results that count; by default, all.")] = None
    rows: list[Row]


class Extension(Node):
    since: Annotated[Text | None, about("The first version that has it.")] = None
    profiles: Annotated[list[Text], about("A target that has the extension needs one of these.")] = []


class Target(Node):
    version: Annotated[Text | None, about("By default, the first.")] = None
    profiles: Annotated[list[Text] | None, about("By default, all.")] = None
    extensions: list[Text] = []


class Availability(Node):
    versions: Annotated[list[Text], about("Oldest first.")] = []
    profiles: list[Text] = []
    extensions: dict[Text, Extension] = {}
    default: Annotated[Target, about("The target of a module that states none.")] = Target()
    elements: Annotated[dict[Text, Text | None], about("Every legal element type, by its name in tables.")] = {}
    sets: Annotated[dict[Text, dict[Text, Text | None]], about("Element types, each with any extension it needs.")] = {}


class Rewrite(Node):
    summary: Text | None = None
    match: Annotated[dict[Text, Text], about("For some operands: an op that gives it, a number or a name.")] = {}
    when: Annotated[Text | None, about("The rewrite applies only if this holds.")] = None
    to: Annotated[Text, about("What replaces the op: a matched value, a number, or new ops.")]
    group: Annotated[Text | None, about("For --apply-rewrites=group=NAME. By default, canonicalize.")] = None
    example: Annotated[Example, about("Changes to the op's first example, and values for the matched names.")] = {}


class Method(Node):
    summary: Text | None = None
    arguments: Annotated[dict[Text, Text], about("A kind of attribute each, or value, values or object.")] = {}
    returns: Annotated[Text | None, about("Likewise.")] = None
    default: Annotated[Text | None, about("An expression, or a hook as module:function.")] = None


class Interface(Node):
    summary: Text | None = None
    methods: dict[Text, Method] = {}


class Op(Node):
    summary: Text | None = None
    description: Text | None = None
    deprecated: Annotated[Text | None, about("What to use instead. Shown in the docs, and by the builder.")] = None
    abstract: Annotated[bool, about("A template for `extends`, not an op.")] = False
    extends: Text | None = None
    operands: dict[Text, Operand] = {}
    attributes: dict[Text, Attribute] = {}
    regions: dict[Text, Region] = {}
    successors: dict[Text, Successor] = {}
    results: dict[Text, Result] = {}
    parent: Annotated[Any, about("The op that must hold this one, or a list of such ops.")] = None
    traits: Annotated[list[Any], about("Names, or {Name: [the values that it is about]}.")] = []
    let: dict[Text, Text] = {}
    rules: dict[Text, Rule] = {}
    format: Annotated[Text | None, about("The op's syntax, in ODS's assembly format.")] = None
    compute: Annotated[Text | None, about("An elementwise op's value, which gives it all its lowerings.")] = None
    fold: Annotated[Text | None, about("The op's value for constant operands: an expression, or a hook.")] = None
    rewrites: dict[Text, Rewrite] = {}
    implements: Annotated[dict[Text, dict[Text, Text] | None], about("By interface, each method's body.")] = {}
    examples: list[Example] = []
    availability: Annotated[Table | None, about("The op's type combinations, and what each needs.")] = None


class Declared(Node):
    """A type or an attribute."""

    summary: Text | None = None
    description: Text | None = None
    parameters: dict[Text, Attribute] = {}
    let: dict[Text, Text] = {}
    rules: dict[Text, Rule] = {}
    format: Text | None = None
    alias: Annotated[Text | None, about("Print through aliases that start with this name.")] = None
    examples: list[Text] = []


class Trait(Node):
    summary: Text | None = None
    native: (
        Literal["pure", "terminator", "no_terminator", "no_effects", "isolated", "symbol_table", "constant"] | None
    ) = None
    equal_types: Annotated[bool, about("Its rules make its values' types equal, so a format needs only one.")] = False
    rules: dict[Text, Rule] = {}
    infer: dict[Text, Text] = {}


class Enum(Node):
    cases: Annotated[Any, about("A list of keywords, or a mapping from each to its number.")]
    bits: Annotated[bool, about("A value is a set of cases.")] = False
    groups: Annotated[dict[Text, list[Text]], about("Of a bit enum: names for several cases at once.")] = {}
    separator: Literal["|", " | ", ",", ", "] | None = None
    storage: Literal["i8", "i16", "i32", "i64"] = "i32"
    attribute: Annotated[Text | None, about("Store it as this attribute: a new name, or dialect.name of MLIR's.")] = (
        None
    )
    brackets: Annotated[bool, about("The attribute is #dialect.name<case>, and not #dialect<name case>.")] = True


class Library(Node):
    """A file at the top of opdefs/, which every dialect sees."""

    version: Annotated[int, about("The version of the spec format.")]
    include: Annotated[list[Text], about("Libraries: `standard`, or paths from this file.")] = []
    constraints: dict[Text, Constraint] = {}
    traits: dict[Text, Trait] = {}
    interfaces: dict[Text, Interface] = {}


class Dialect(Library):
    """opdefs/NAME/dialect.yaml."""

    summary: Text | None = None
    native: Annotated[bool, about("MLIR has this dialect. The spec adds builders, tables and docs.")] = False
    availability: Availability | None = None
    targets: Annotated[list[Text], about("Each gets a lowering skeleton.")] = []
    enums: dict[Text, Enum] = {}
    types: dict[Text, Declared] = {}
    attributes: dict[Text, Declared] = {}
    directives: Annotated[dict[Text, Text], about("The module:object behind each custom<Name> of a format.")] = {}


class Ops(RootModel[dict[Text, Op]]):
    """Any other file in opdefs/NAME/."""


EXPECTED = {
    "is_instance_of": "text; quote it if it starts with [ or {, or holds ': '",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "list_type": "a list",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}
KEYS = {field.alias or name for model in Node.__subclasses__() for name, field in model.model_fields.items()}
KEYS |= Dialect.model_fields.keys()


def read(source: Source, model: type[M]) -> M:
    data = load(source)
    version = data.get("version") if issubclass(model, Library) and isinstance(data, dict) else None
    if isinstance(version, Text) and version != str(FORMAT_VERSION):
        raise version.fault(f"this opgen reads version {FORMAT_VERSION} of the spec format, not {version}")
    try:
        return model.model_validate(data)
    except ValidationError as faults:
        raise Error(*(explain(source, data, fault) for fault in faults.errors())) from None


def explain(source: Source, data: Any, fault: Any) -> Diagnostic:
    place, name = source.place(0), "the file"
    for step in fault["loc"]:
        if isinstance(data, dict) and step in data:
            place, name, data = next(key for key in data if key == step).place(), f"'{step}'", data[step]
        elif isinstance(data, list) and isinstance(step, int):
            data = data[step]
    if fault["type"] == "extra_forbidden":
        return error(place, f"unknown key {name}", suggest(fault["loc"][-1], KEYS - {fault["loc"][-1]}))
    if fault["type"] == "missing":
        return error(place, f"{name} needs the key '{fault['loc'][-1]}'")
    wanted = EXPECTED.get(fault["type"]) or fault["msg"].removeprefix("Input should be ")
    return error(data.place() if isinstance(data, Text) else place, f"{name} must be {wanted}")
