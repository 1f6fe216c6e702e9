"""The part of an import that goes into dialect.yaml: constraints, enums, types and attributes."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from opgen.ods.predicates import TENSORS, VECTORS, Choice, Choices, Predicates, plain, text_of
from opgen.ods.records import Record, Records
from opgen.spec.vocabulary import clear_class

KINDS = {
    "BoolAttr": "bool", "BoolProp": "bool", "UnitAttr": "unit", "UnitProp": "unit", "IndexAttr": "index",
    "F32Attr": "f32", "F64Attr": "f64", "StrAttr": "string", "StringProp": "string", "SymbolNameAttr": "symbol_name",
    "FlatSymbolRefAttr": "symbol", "SymbolRefAttr": "symbol", "TypeAttr": "type", "AffineMapAttr": "affine_map",
    "TypedAttrInterface": "typed", "ElementsAttr": "elements", "AnyAttr": "attribute", "ArrayAttr": "List[attribute]",
    **{f"{sign}I{n}Attr": f"{sign.lower()}i{n}" for sign in ("", "S", "U") for n in (8, 16, 32, 64)},
    "I32Prop": "i32", "I64Prop": "i64",
    **{f"Dense{scalar.upper()}ArrayAttr": f"Dense[{scalar}]" for scalar in ("i8", "i16", "i32", "i64", "f32", "f64")},
}  # fmt: skip
WIDER_KINDS = {"ElementsAttrBase": "elements", "TypeAttrBase": "type", "StringBasedAttr": "string"}
"""These admit more than the ODS class that they stand for."""
CPP_KINDS = {
    "Type": "type", "Attribute": "attribute", "AffineMap": "affine_map", "bool": "bool",
    "float": "f32", "double": "f64",
    "StringRef": "string", "std::string": "string", "StringAttr": "string", "int": "i32", "unsigned": "ui32",
    **{f"{sign}int{n}_t": f"{sign}i{n}" for sign in ("", "u") for n in (8, 16, 32, 64)},
}  # fmt: skip
CPP_PARTS = {
    "hasVerifier": "its verifier", "genVerifyDecl": "its verifier", "hasRegionVerifier": "its region verifier",
    "hasCustomAssemblyFormat": "its parser and printer", "hasFolder": "its folder",
    "hasCanonicalizer": "its canonicalization", "hasCanonicalizeMethod": "its canonicalization",
    "builders": "its builders",
    "extraClassDeclaration": "its extra methods", "extraClassDefinition": "its extra methods",
    "hasConstantMaterializer": "its constant materializer", "hasOperationAttrVerify": "its attribute verifier",
}  # fmt: skip
SAMPLES = {
    "type": "f32",
    "string": '"a"',
    "bool": "true",
    "f32": "1.0",
    "f64": "1.0",
    "affine_map": "affine_map<() -> ()>",
}
HIDDEN, SHOWN = str.maketrans("()", "\1\2"), str.maketrans("\1\2", "()")
"""Keep the parentheses of literals apart from those of groups."""
Key = tuple[str, str]
"""A section of the specs, such as ops or types, and a name in it."""


class Vocabulary:
    def __init__(self, records: Records, dialect: Record) -> None:
        self.dialect, self.owner = dialect, ("dialect", dialect["name"])
        self.left: dict[Key, list[str]] = defaultdict(list)
        """What could not be carried over, for each thing that had it. `owner` is the one being read."""
        self.sections: dict[str, dict[str, Any]] = {
            name: {} for name in ("constraints", "enums", "types", "attributes")
        }
        self.enums = {plain(f"{enum['cppNamespace']}::{enum['className']}"): enum for enum in records.of("EnumInfo")}
        own = [item for item in records.of("AttrOrTypeDef") if item["dialect"] == dialect and not item.is_a("EnumAttr")]
        self.classes: dict[str, str] = {}
        """The class of each of the dialect's types and attributes, by its C++ name."""
        for item in sorted(own, key=lambda item: item.is_a("AttrDef")):
            suffix = "Attr" if item.is_a("AttrDef") else "Type"
            self.classes[self.cpp_name(item)] = clear_class(self.mnemonic(item), suffix, [*self.classes.values()])
        self.leave_cpp(dialect)
        for item in own:
            self.declare(item)

    def leave(self, part: str) -> None:
        if part not in self.left[self.owner]:
            self.left[self.owner].append(part)

    def leave_cpp(self, record: Record) -> None:
        for key, part in CPP_PARTS.items():
            if record[key] and str(record[key]).strip():
                self.leave(part)

    def cpp_name(self, item: Record) -> str:
        return plain(f"{self.dialect['cppNamespace']}::{item['cppClassName']}")

    def mnemonic(self, item: Record) -> str:
        return str(item["mnemonic"] or item["cppClassName"])

    def format(self, record: Record) -> dict[str, str]:
        text = record["assemblyFormat"] or ""
        if directives := re.findall(r"custom<\w+>", text):
            self.leave(f"its format, for the directive {', '.join(dict.fromkeys(directives))}")
        return {"format": re.sub(r"\s*\n\s*", " ", text).strip()} if text.strip() and not directives else {}

    def constraint(self, record: Record) -> tuple[str, Choices]:
        """One that has a name in ODS keeps it, unless a word will do."""
        predicates = Predicates(self.classes, lambda code: self.leave(f"the condition `{code}` of {record.title}"))
        text = self.spelled(choices := predicates.read(record["predicate"]), record.title)
        is_inline = record["!anonymous"] or text.isidentifier()
        return text if is_inline else self.entry("constraints", record.name, text), choices

    def entry(self, section: str, name: str, value: Any) -> str:
        """The name under which `value` is in a section, numbered if another has taken it."""
        entries, name = self.sections[section], re.sub(r"^(?=\d)", "Is", re.sub(r"\W", "", name))
        known = next((key for key, other in entries.items() if other == value and key.startswith(name)), None)
        taken = {*entries, *self.classes.values()}
        key = known or next(key for i in range(len(taken) + 1) if (key := f"{name}{i or ''}") not in taken)
        entries[key] = value
        return key

    def spelled(self, choices: Choices, title: str) -> str:
        mapped = next((choice.element for choice in choices if choice.element), None)
        if mapped and set(choices) == {*mapped, *(Choice(name, mapped) for name in TENSORS + VECTORS)}:
            return f"Like[{self.spelled(mapped, title)}]"
        words = []
        for name, element, checks in choices:
            word = f"{'Container' if name == 'Any' else name}[{self.spelled(element, title)}]" if element else name
            words.append(
                self.entry("constraints", title + name, {"type": word, "check": " and ".join(checks)})
                if checks
                else word
            )
        return " | ".join(words) or "Any"

    def enum(self, info: Record, wrapper: Record | None = None) -> str:
        cases = {case["str"]: case["value"] for case in info["enumerants"]}
        spec: dict[str, Any] = {}
        if is_bits := info.is_a("BitEnumBase", "BitEnumAttr"):
            groups = {name: value for name, value in cases.items() if value & (value - 1)}
            cases = {name: value for name, value in cases.items() if value and name not in groups}
            spec["bits"] = True
            if groups:
                spec["groups"] = {name: [c for c, bit in cases.items() if bit & mask] for name, mask in groups.items()}
            if wrapper or not info["printBitEnumQuoted"]:
                spec["separator"] = info["separator"]
        usual = [2**i if is_bits else i for i in range(len(cases))]
        spec["cases"] = list(cases) if list(cases.values()) == usual else cases
        if info["bitwidth"] not in (32, None):
            spec["storage"] = f"i{info['bitwidth']}"
        if wrapper:
            spec["attribute"] = wrapper["mnemonic"] if wrapper["dialect"] == self.dialect else wrapper["attrName"]
            if (text := "".join((wrapper["assemblyFormat"] or "").split())) != "`<`$value`>`":
                spec["brackets"] = False
                if text != "$value":
                    self.leave(f"the format of {wrapper.title}")
        return self.entry("enums", info["className"], spec)

    def kind(self, record: Record) -> str:
        if record.name in KINDS:
            return KINDS[record.name]
        if record.is_a("EnumAttr", "EnumInfo", "EnumAttrInfo"):
            return self.enum(record["enum"], record) if record.is_a("EnumAttr") else self.enum(record)
        if record.is_a("AttrDef") and record["dialect"] == self.dialect:
            return self.classes[self.cpp_name(record)]
        if record.is_a("DenseArrayAttrBase"):
            return KINDS.get(plain(record["storageType"]), "attribute")
        if record.is_a("TypedArrayAttrBase"):
            return f"List[{self.kind(record['elementAttr'])}]"
        self.leave(f"the condition {record.title} ({record['summary'] or 'on an attribute'})")
        return next((kind for cls, kind in WIDER_KINDS.items() if record.is_a(cls)), "attribute")

    def attribute(self, record: Record, name: str) -> tuple[Any, dict[str, Any]]:
        """Its spec, and the rules that confine it."""
        default, is_optional = record["defaultValue"], record["isOptional"]
        confinements: list[Record] = []
        while record.name not in KINDS and (base := record["baseAttr"]):
            confinements += record["attrConstraints"] or []
            record = base
        kind, rules = self.kind(record), {}
        value = self.default(default, record) if default and kind != "unit" else None
        is_optional = kind != "unit" and value is None and (is_optional or default)
        for i, confinement in enumerate(confinements):
            if check := confined(text_of(confinement["predicate"]), name):
                rule = {"check": check, "message": f"attribute '{name}' must be one {confinement['summary']}"}
                rules[f"{name}_{'confined' if i == 0 else i}"] = (
                    {"when": f"{name} is not None"} | rule if is_optional else rule
                )
            else:
                self.leave(f"the condition {confinement.title} on '{name}'")
        if value is not None:
            return {"type": kind, "default": value, "elide": True}, rules
        return f"Optional[{kind}]" if is_optional else kind, rules

    def default(self, code: str, record: Record | None = None) -> str | None:
        """A C++ value in custom syntax."""
        info = record and (record["enum"] or record)
        cases = {case["symbol"]: case for case in (info and info["enumerants"]) or ()}
        if case := cases.get(code.strip().rpartition("::")[2]):
            return str(case["str"] if case["value"] or not (info and info.is_a("BitEnumBase")) else "none")
        if match := re.fullmatch(
            r'\s*(?:(-?\d+(?:\.\d*)?(?:e-?\d+)?)[fuUL]*|(true|false|"[^"\\]*")|\{([-\d, ]*)\})\s*', code
        ):
            return match[1] or match[2] or f"[{match[3]}]"
        self.leave(f"the default `{code.strip()}`")
        return None

    def cpp_kind(self, code: str) -> str:
        code = plain(code)
        if match := re.fullmatch(r"(ArrayRef|std::optional)<(.*)>", code):
            return f"Items[{self.cpp_kind(match[2])}]" if match[1] == "ArrayRef" else self.cpp_kind(match[2])
        qualified = (code, plain(f"{self.dialect['cppNamespace']}::{code}"), f"::{code}")
        for name in qualified:
            if name in self.enums:
                return self.enum(self.enums[name])
            if name in self.classes and name.endswith("Attr"):
                return self.classes[name]
        if code not in CPP_KINDS:
            self.leave(f"the C++ type {code} of a parameter")
        return CPP_KINDS.get(code, "type" if code.endswith("Type") else "attribute")

    def parameter(self, written: Record | str) -> Any:
        if isinstance(written, str):
            return self.cpp_kind(written)
        if written.is_a("TypeConstraint") and not written.is_a("AnyType"):
            self.leave(f"the condition {written.title} on a parameter")
        kind, code = self.cpp_kind(written["cppType"] or "Attribute"), written["defaultValue"]
        value = self.default(code) if code and not code.endswith("()") else None
        if value is not None:
            return {"type": kind, "default": {"true": "True", "false": "False"}.get(value, value)}
        return f"Optional[{kind}]" if code else kind

    def example(self, spec: dict[str, Any]) -> str:
        """Of a type or an attribute: its format, with a plain value for each parameter and without optional groups."""
        values = {}
        for name, parameter in spec["parameters"].items():
            kind = re.sub(r"\w+\[|]", "", parameter["type"] if isinstance(parameter, dict) else parameter)
            enum = self.sections["enums"].get(kind)
            values[name] = next(iter(enum["cases"])) if enum else SAMPLES.get(kind, "1")

        def spelled(match: re.Match[str]) -> str:
            if match[1] is not None or match[3]:
                return match[1] or values.get(match[3], "")
            names = re.findall(r"\$(\w+)", match[2] or "") or values
            return ", ".join(f"{name} = " * bool(match[2]) + values[name] for name in names)

        words = re.sub(
            r"`([^`]*)`|struct\((.*?)\)|\$(\w+)|params",
            lambda m: spelled(m).translate(HIDDEN),
            spec.get("format", "`<` params `>`"),
        )
        words = re.sub(r"\([^()]*\)(?:\s*:\s*\(([^()]*)\))?\?", r"\1", re.sub(r"qualified\((.*?)\)", r"\1", words))
        return re.sub(r"(?<=<) | (?=[>,])", "", " ".join(words.translate(SHOWN).split()))

    def declare(self, item: Record) -> None:
        section, name = self.owner = "types" if item.is_a("TypeDef") else "attributes", self.mnemonic(item)
        parameters = {key: self.parameter(written) for written, key in item["parameters"]}
        spec: dict[str, Any] = item.prose() | ({"parameters": parameters} if parameters else {}) | self.format(item)
        self.sections[section][name] = spec | ({"examples": [self.example(spec)]} if parameters else {})
        self.leave_cpp(item)
        for trait in item["traits"]:
            self.leave(f"the trait {trait.title}")


def confined(code: str, name: str) -> str | None:
    """The condition of a ConfinedAttr, if it bounds a number or a length."""
    code = re.sub(r"cast<\w+>\(\$_self\)", "self", code)
    if match := re.fullmatch(r"self\.(getInt|size)\(\)(==|>=|<=|!=|>|<)(-?\d+)", code):
        return f"{name if match[1] == 'getInt' else f'len({name})'} {match[2]} {match[3]}"
    signs = {"!self.getValue().isNegative()": f"{name} >= 0", "self.getValue().isStrictlyPositive()": f"{name} > 0"}
    return signs.get(code)
