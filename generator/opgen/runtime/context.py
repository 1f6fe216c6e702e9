"""Registers generated dialects with MLIR, through IRDL.

IRDL is told only how many operands, results and regions an op has. All else is left to the generated verifier,
whose messages are better and which reports every fault.
"""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

from opgen.runtime import plugins
from opgen.runtime.definition import OPS, DialectDef, OpDef, Ports
from opgen.runtime.mlir import ir, load_irdl, register_views
from opgen.runtime.text.reader import DECLARED
from opgen.runtime.verifier import verifier_trait

LOCK = threading.RLock()
"""Threads take turns with the context. Loading dialects from two at once crashes MLIR; a diagnostic goes to whichever
handler was attached last; and MLIR holds a lock of its own while it calls one, which would deadlock with the GIL."""
LOADED: set[str] = set()


def context() -> ir.Context:
    """The context of every module that opgen parses."""
    with LOCK:
        return shared_context()


@cache
def shared_context() -> ir.Context:
    shared = ir.Context(load_on_create_dialects=[])
    shared.enable_multithreading(False)  # MLIR's threads deadlock with verifiers written in Python
    for name in ("func", "arith", "math", "cf", "scf", "tensor", "linalg", "memref", "bufferization", "tosa", "irdl"):
        shared.get_dialect_descriptor(name)  # loads it, without importing its Python classes
    return shared


@cache
def is_native(name: str) -> bool:
    """Whether MLIR itself has a dialect of this name."""
    try:
        ir.Context(load_on_create_dialects=[]).get_dialect_descriptor(name)
    except ValueError:
        return False
    return True


def load_dialect(name: str, into: ir.Context | None = None) -> None:
    """Make a dialect usable in a context; by default, in opgen's own."""
    with LOCK, into or context() as target, ir.Location.unknown():
        if target.is_dialect_loaded(name):
            return
        target.enable_multithreading(False)
        dialect: DialectDef = plugins.find("dialects", name)
        if dialect.is_native:
            target.get_dialect_descriptor(name)
            return
        load_irdl(irdl_module(dialect))
        for op in dialect.ops:
            ir.DynamicOpTrait.attach(op.name, verifier_trait(op))
            for trait in set(op.native) - ({"no_effects"} if "pure" in op.native else set()):
                attach_native(trait, op.name)
        if name not in LOADED:
            OPS.update({op.name: op for op in dialect.ops})
            DECLARED.update({cls.NAME: cls for cls in dialect.declared})
            register_views(name, list(dialect.views))
            LOADED.add(name)


def irdl_module(dialect: DialectDef) -> ir.Module:
    names = [*(cls.NAME for cls in dialect.declared), *(op.name for op in dialect.ops)]
    bodies = [
        *(("type" if cls.NAME[0] == "!" else "attribute", parameters(len(cls.PARAMETERS))) for cls in dialect.declared),
        *(("operation", signature(op)) for op in dialect.ops),
    ]
    items = "\n".join(f"irdl.{kind} @n{i} {{ {body} }}" for i, (kind, body) in enumerate(bodies))
    module = ir.Module.parse(f"irdl.dialect @d {{ {items} }}")
    # IRDL's verifier refuses dots and capitals in names, though they work: they go in after the parse.
    root = module.body.operations[0]
    root.attributes["sym_name"] = ir.StringAttr.get(dialect.name)
    for item, name in zip(root.regions[0].blocks[0].operations, names, strict=True):
        item.attributes["sym_name"] = ir.StringAttr.get(name.partition(".")[2])
    return module


def declare(op: str, constraint: str, marks: list[str]) -> str:
    values = "".join(f"%{op}{i} = irdl.{constraint} " for i in range(len(marks)))
    uses = ", ".join(f"{op}{i}: {mark} %{op}{i}" for i, mark in enumerate(marks))
    return f"{values}irdl.{op}({uses}) " if marks else ""


def parameters(count: int) -> str:
    return declare("parameters", "any", [""] * count)


def signature(op: OpDef) -> str:
    def slots(ports: Ports) -> str:
        pairs = zip(ports.ports, ports.slots, strict=True)
        marks = ["" if port.arity == "single" else "optional" for port, count in pairs for _ in range(count)]
        return declare(f"{ports.role}s", "any", marks)

    return slots(op.operands) + slots(op.results) + declare("regions", "region", [""] * op.region_slots)


class NoEffects(ir.MemoryEffectsOpInterface):  # type: ignore[misc]
    @staticmethod
    def get_effects(op: Any, effects: Any = None) -> list[Any]:
        return []


class Speculatable(ir.ConditionallySpeculatable):  # type: ignore[misc]
    @staticmethod
    def get_speculatability(op: Any) -> Any:
        return ir.Speculatability.Speculatable


def attach_native(trait: str, op: str) -> None:
    implementations: dict[str, list[Any]] = {
        "pure": [NoEffects, Speculatable],
        "no_effects": [NoEffects],
        "isolated": [ir.IsIsolatedFromAboveTrait],
        "terminator": [ir.IsTerminatorTrait],
        "no_terminator": [ir.NoTerminatorTrait],
    }
    for implementation in implementations.get(trait, ()):  # opgen's runtime acts on the others
        implementation.attach(op)
