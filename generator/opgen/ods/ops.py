"""An ODS op as a spec."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from opgen.ods.predicates import RANKED, Choices, plain, text_of
from opgen.ods.records import Record
from opgen.ods.vocabulary import Vocabulary
from opgen.rules.syntax import identifier

SAME_TRAITS = (
    "Pure NoMemoryEffect Commutative ConstantLike IsolatedFromAbove NoTerminator Terminator SymbolTable "
    "SameOperandsAndResultType SameOperandsAndResultShape SameOperandsAndResultElementType"
)
TRAITS = {name: name for name in SAME_TRAITS.split()} | {
    "Elementwise": "ElementwiseMappable",
    "SymbolOpInterface": "Symbol",
}
MATCHES = ("AllTypesMatch", "AllShapesMatch", "AllElementTypesMatch", "AllRanksMatch")
IMPLIED = (
    "AttrSizedOperandSegments",
    "AttrSizedResultSegments",
    "SingleBlock",
    "Scalarizable",
    "Vectorizable",
    "Tensorizable",
)
"""What these say, the spec says by its operands, its regions, or ElementwiseMappable."""
TRANSFORMERS = {
    r"\$_self": "{0}",
    r"(::)?getI1SameShape\(\$_self\)": "with_element({0}, i1)",
    r"cast<\w+>\(\$_self\)\.getElementType\(\)": "{0}.element",
    r"cast<FunctionType>\(\$_self\)\.getInputs\(\)": "{0}.inputs",
    r"cast<FunctionType>\(\$_self\)\.getResults\(\)": "{0}.outputs",
    r"getElementTypeOrSelf\(\$_self\)": "element_of({0})",
}


def flattened(traits: list[Record]) -> Iterator[Record]:
    for trait in traits:
        is_list = trait.is_a("TraitList") and trait.name not in TRAITS
        yield from flattened(trait["traits"]) if is_list else [trait]


def named(dag: list[tuple[Record, str | None]], stem: str) -> list[tuple[str, Record]]:
    """ODS lets members go without a name."""
    return [(name or f"{stem}{i or ''}", member) for i, (member, name) in enumerate(dag)]


class OpReader:
    def __init__(self, record: Record, vocabulary: Vocabulary, names: dict[str, str]) -> None:
        """`names` has the name of each of the dialect's ops, by that of its C++ class."""
        self.record, self.vocabulary, self.names = record, vocabulary, names
        keys = ("operands", "attributes", "regions", "successors", "results", "parent", "traits", "rules")
        self.spec: dict[str, Any] = {key: [] if key in ("parent", "traits") else {} for key in keys}
        self.choices: dict[str, Choices] = {}
        self.segments: dict[str, str] = {}
        vocabulary.owner = "ops", record["opName"]

    def read(self) -> dict[str, Any]:
        record, vocabulary, spec = self.record, self.vocabulary, self.spec
        for name, argument in named(record["arguments"], "operand"):
            argument = self.undecorated(argument)
            if argument.is_a("TypeConstraint"):
                spec["operands"][name] = self.port(argument, name)
            else:
                spec["attributes"][name], rules = vocabulary.attribute(argument, name)
                spec["rules"] |= rules
        for name, result in named(record["results"], "result"):
            spec["results"][name] = self.port(self.undecorated(result), name)
        spec["regions"] = {name: self.region(region) for name, region in named(record["regions"], "region")}
        for name, block in named(record["successors"], "successor"):
            spec["successors"][name] = {"variadic": True} if block.is_a("VariadicSuccessor") else {}
        for trait in flattened(record["traits"]):
            if not self.take(trait):
                summary = f" ({trait['summary']})" if trait["summary"] else ""
                vocabulary.leave(f"the {'interface' if trait['cppInterfaceName'] else 'trait'} {trait.title}{summary}")
        vocabulary.leave_cpp(record)
        return record.prose() | {key: x for key, x in spec.items() if x} | vocabulary.format(record)

    def undecorated(self, argument: Record) -> Record:
        if not argument.is_a("OpVariable"):
            return argument
        if argument["decorators"]:
            self.vocabulary.leave("its memory effects")
        constraint: Record = argument["constraint"]
        return constraint

    def port(self, type_: Record, name: str) -> str:
        if type_.is_a("VariadicOfVariadic"):
            self.segments[name] = type_["segmentAttrName"]
        wrapper = "Variadic" if type_.is_a("Variadic") else "Optional" if type_.is_a("Optional") else None
        text, self.choices[name] = self.vocabulary.constraint(type_["baseType"] if wrapper else type_)
        return f"{wrapper}[{text}]" if wrapper else text

    def region(self, region: Record) -> dict[str, Any]:
        if region.is_a("VariadicRegion"):
            self.vocabulary.leave("the condition on its variadic regions")
            return {"variadic": True, "blocks": "any"}
        test = text_of(region["predicate"])
        known: dict[str, dict[str, Any]] = {
            "true": {"optional": True, "blocks": "any"},
            "hasNItems($_self,1)": {},
            "hasNItemsOrLess($_self,1)": {"optional": True},
            "hasNItemsOrMore($_self,1)": {"blocks": "any"},
        }
        if test not in known:
            self.vocabulary.leave(f"the condition `{test}` on a region")
        return known.get(test, known["true"])

    def op_name(self, cpp: str) -> str | None:
        cpp = plain(cpp)
        return self.names.get(cpp.rpartition("::")[2]) or {"ModuleOp": "builtin.module"}.get(cpp)

    def take(self, trait: Record) -> bool:
        """Put a trait into the spec, if it can say that."""
        spec, title = self.spec, trait.title
        if title in TRAITS:
            spec["traits"] += [TRAITS[title]] * (TRAITS[title] not in spec["traits"])
            return True
        if match := next((name for name in MATCHES if trait.is_a(name)), None):
            return self.match(match, trait["values"])
        if title == "SameTypeOperands":
            return self.match("AllTypesMatch", list(spec["operands"]))
        if trait.is_a("TypesMatchWith") and not trait.is_a("RangedTypesMatchWith", "OptionalTypesMatchWith"):
            return self.equate(trait)
        if native := re.fullmatch(r"(HasParent|SingleBlockImplicitTerminator)<(.*)>::Impl", trait["trait"] or ""):
            return self.relate(native[1], list(map(self.op_name, native[2].split(","))))
        if title == "BranchOpInterface":
            self.pass_operands()
        for region in spec["regions"].values() if title == "SingleBlock" else ():
            region.pop("blocks", None)
        return title in IMPLIED

    def match(self, trait: str, names: list[str]) -> bool:
        ports = [name for name in names if name in self.choices]
        for name in (name for name in names if name not in ports):
            if trait != "AllTypesMatch" or not ports or not self.set_equal(ports[0], f"{identifier(name)}.type"):
                return False
        if trait != "AllTypesMatch" and any(c.name not in RANKED for name in ports for c in self.choices[name]):
            if trait != "AllElementTypesMatch":  # these need a plain shape
                return False
            trait = "SameOperandsAndResultElementType"
        self.spec["traits"] += [{trait: ports}] * (len(ports) > 1)
        return True

    def set_equal(self, name: str, equation: str) -> bool:
        group = self.spec["operands" if name in self.spec["operands"] else "results"]
        if is_free := isinstance(group.get(name), str):
            group[name] = {"type": group[name], "equals": equation}
        return is_free

    def relate(self, trait: str, names: list[str | None]) -> bool:
        if None in names:
            return False
        if trait == "HasParent":
            self.spec["parent"] += names
        else:
            for region in self.spec["regions"].values():
                region["terminator"] = names[0]
        return True

    def equate(self, trait: Record) -> bool:
        code, source = plain(trait["transformer"]), identifier(trait["lhs"])
        template = next((text for pattern, text in TRANSFORMERS.items() if re.fullmatch(pattern, code)), None)
        value = source if trait["lhs"] in self.choices else f"{source}.type"
        return template is not None and self.set_equal(trait["rhs"], template.format(value))

    def pass_operands(self) -> None:
        """Only C++ says which operands go to which block. If there are as many variadics, they go in order."""
        variadics = [name for name, type_ in self.spec["operands"].items() if "Variadic[" in str(type_)]
        if len(variadics) == len(self.spec["successors"]):
            for name, successor in zip(variadics, self.spec["successors"].values(), strict=True):
                successor |= {"operands": name} | ({"segments": self.segments[name]} if name in self.segments else {})
