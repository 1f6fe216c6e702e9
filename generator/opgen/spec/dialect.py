"""Turns the specs of a whole dialect into its model, in stages that each report all their faults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

from opgen.rules.checks import HOOK
from opgen.rules.syntax import checked_name, spelling
from opgen.runtime.context import is_native
from opgen.spec import schema
from opgen.spec.availability import Tables
from opgen.spec.declared import prose, resolve_declared, resolve_enum
from opgen.spec.interfaces import methods, resolve_interface
from opgen.spec.model import Declared, Dialect, Op
from opgen.spec.resolve import OpResolver
from opgen.spec.rewrites import RewriteResolver, resolve_fold
from opgen.spec.source import Faults, Text
from opgen.spec.vocabulary import Vocabulary, class_name


def resolve_dialect(
    name: Text, spec: schema.Dialect, specs: dict[Text, schema.Op], libraries: list[schema.Library]
) -> Dialect:
    check_nativeness(name, spec, specs)
    for target in spec.directives.values():
        if not HOOK.fullmatch(target):
            raise target.fault("a directive is written as package.module:object")
    vocabulary, faults = Vocabulary(libraries, name), Faults()
    declared = resolve_classes(spec, vocabulary)
    interfaces = faults.each(partial(resolve_interface, vocabulary=vocabulary), vocabulary.interfaces)
    with faults.kept():
        ops = resolve_ops(spec, specs, vocabulary)
    faults.raise_any()
    spelled = {spelling(key): op for key, op in ops.items()}
    models = faults.each(lambda _, op: with_behaviour(op, spelled, vocabulary), ops)
    with faults.kept():
        availability = Tables(spec.availability, name).resolve(ops.values()) if spec.availability else None
    faults.raise_any()
    targets = tuple(dict.fromkeys(map(checked_name, spec.targets)))
    directives = {str(key): str(path) for key, path in spec.directives.items()}
    return Dialect(
        name, prose(spec.summary), targets, vocabulary.constants, declared, models, directives, spec.native,
        availability, interfaces,
    )  # fmt: skip


def resolve_classes(spec: schema.Dialect, vocabulary: Vocabulary) -> tuple[Declared, ...]:
    """Add the enums, types and attributes to the vocabulary, each of which may use those before it."""
    faults = Faults()
    types = {key: class_name(key) for key in spec.types}
    attributes = {key: class_name(key, "Attr", types.values()) for key in spec.attributes}
    vocabulary.add_scalar_sets({*types.values(), *attributes.values()})
    declared = list(chain(*faults.each(partial(resolve_enum, vocabulary=vocabulary), spec.enums)))
    declared += faults.each(lambda key, item: resolve_declared(key, item, "!", vocabulary, types[key]), spec.types)
    declared += faults.each(
        lambda key, item: resolve_declared(key, item, "#", vocabulary, attributes[key]), spec.attributes
    )
    faults.raise_any()
    for i, item in enumerate(declared):
        if item.full_name in (other.full_name for other in declared[:i]):
            raise item.name.fault(f"'{item.full_name}' is declared twice")
    return tuple(declared)


def resolve_ops(dialect: schema.Dialect, specs: dict[Text, schema.Op], vocabulary: Vocabulary) -> dict[Text, Op]:
    faults = Faults()
    ops: dict[str, Op] = {}
    for key in (key for key, spec in specs.items() if not spec.abstract):
        with faults.kept():
            op = OpResolver(key, specs, vocabulary).resolve(dialect.directives)
            if (other := ops.setdefault(op.view.lower(), op)) is not op:
                raise key.fault(f"'{key}' and '{other.name}' would have the same names in Python")
            if op.written.availability and not dialect.availability:
                raise key.fault(f"{key} has a table, so dialect.yaml needs `availability`")
    faults.raise_any()
    bare = {
        op.full_name
        for op in ops.values()
        if "terminator" in op.native and not (op.results or op.successors or op.regions)
    }
    for region in (region for op in ops.values() for region in op.regions):
        if region.terminator and region.terminator not in bare:
            raise region.name.fault(
                f"'{region.terminator}' needs the trait Terminator, and no results, to end a region"
            )
    return {op.name: replace(op, checks=()) if dialect.native else op for op in ops.values()}


def with_behaviour(op: Op, ops: Mapping[str, Op], vocabulary: Vocabulary) -> Op:
    """Add its methods, its fold and its rewrites."""
    faults = Faults()
    rewrites = faults.each(
        lambda key, spec: RewriteResolver(op, ops, vocabulary).resolve(key, spec), op.written.rewrites
    )
    with faults.kept():
        op = replace(op, methods=tuple(methods(op, vocabulary)), traits=(*op.traits, *op.written.implements))
    with faults.kept():
        op = replace(op, fold=resolve_fold(op, ops, vocabulary), rewrites=rewrites)
    faults.raise_any()
    return op


def check_nativeness(name: Text, spec: schema.Dialect, ops: dict[Text, schema.Op]) -> None:
    if is_native(name) and not spec.native:
        raise name.fault(
            f"MLIR already has a dialect called '{name}'", "rename the folder, or describe that one with `native: true`"
        )
    if spec.native:
        if not is_native(name):
            raise name.fault(f"MLIR has no dialect called '{name}'")
        written = [*spec.types, *spec.attributes, *spec.targets]
        for key in written + [
            key for key, op in ops.items() if op.rules or op.format or op.compute or op.fold or op.rewrites
        ]:
            raise key.fault("a native dialect has its own types, attributes, rules, formats and lowerings")
