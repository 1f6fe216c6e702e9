"""Reads a function of linalg, tensor and rock ops into kernels, before any fusion."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from opgen.execution.layout import DTYPES, Signature
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Type
from opgen_dialects import migraphx, rock
from opgen_lowerings.fusion import index, tensors
from opgen_lowerings.fusion.expr import INDEX, WIDTHS, Buffer, Expr
from opgen_lowerings.fusion.kernels import Plan, axis
from opgen_lowerings.fusion.numerics import FORMATS
from opgen_lowerings.fusion.numerics import op as combine
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import as_index, clamp, const, hole, identity, make, reduce
from opgen_lowerings.fusion.tensors import Builder, Tensor, coordinates, held_as, tabulate
from opgen_lowerings.linalg.scalars import FLOAT_OPS, FLOAT_PREDICATES, INTEGER_PREDICATES
from opgen_lowerings.literals import dense_array, scalar
from opgen_lowerings.shapes import element_of, shape_of

INTEGER_OPS = "addi subi muli divsi divui maxsi maxui minsi minui andi ori xori shli shrsi shrui absi ipowi select"
PLAIN_OPS = {*(name.partition(".")[2] for name in FLOAT_OPS.values()), *INTEGER_OPS.split(), "bitcast"}
CAST_OPS = ("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi", "fptoui")
FACTORS = {"f32", "f16", "bf16", "i8", *FORMATS}
REDUCTIONS = ("addf", "addi", "maximumf", "maxsi", "maxui")


def convert(op: str, x: Expr, source: str, target: str, may_stay_wide: bool = False) -> Expr:
    """An `arith` cast, between types that may be held as bytes. The top bits of such a byte mean nothing."""
    if op == "extf" and source not in WIDTHS:
        x, source = make("decode", "f32", x, attr=source), "f32"
    elif op == "truncf" and target not in WIDTHS:
        return make("encode", "i8", x, attr=target)
    elif source == "i4":
        x = combine("shrsi", combine("shli", x, 4), 4) if op == "extsi" else combine("andi", x, 15)
    return x if x.type == held_as(target) else make(op, held_as(target), x, attr=may_stay_wide or None)


def held_within(x: Expr, length: int) -> Expr:
    """An index that no value can take outside a dimension."""
    if x.op == "clamp":
        return clamp(x.args[0], 0, length - 1)
    return x if 0 <= x.low <= x.high < length else clamp(make("index_cast", "i64", x), 0, length - 1)


def affine(expression: Any, loops: Sequence[Expr]) -> Expr:
    if isinstance(expression, ir.AffineDimExpr):
        return loops[int(expression.position)]
    if isinstance(expression, ir.AffineConstantExpr):
        return index.number(expression.value)
    left, right = affine(expression.lhs, loops), affine(expression.rhs, loops)
    if isinstance(expression, ir.AffineAddExpr):
        return index.add(left, right)
    if isinstance(expression, ir.AffineMulExpr):
        return index.linear([(left, right.low)])
    if isinstance(expression, ir.AffineCeilDivExpr):
        left = index.add(left, right.low - 1)
    return (index.mod if isinstance(expression, ir.AffineModExpr) else index.div)(left, right.low)


class Reader(Builder):
    def __init__(self, longest_patch: float) -> None:
        super().__init__(longest_patch)
        self.tensors: dict[ir.Value, Tensor] = {}
        self.scalars: dict[ir.Value, Expr] = {}

    def read(self, function: ir.OpView, signature: Signature) -> Plan:
        block = function.regions[0].blocks[0]
        arguments = [
            Buffer(f"arg{i}", held_as(a.stored.element), a.stored.span, "argument")
            for i, a in enumerate(signature.arguments)
        ]
        results = [Buffer(f"out{i}", held_as(r.element), r.span, "result") for i, r in enumerate(signature.results)]
        self.tensors |= zip(block.arguments, map(tensors.argument, arguments, signature.arguments), strict=True)
        *ops, end = block.operations
        for op in ops:
            if len(op.results) != 1:
                raise Refusal(op, "cannot be compiled")
            if isinstance(op.results[0].type, ir.IntegerType | ir.FloatType | ir.IndexType):
                self.scalars[op.results[0]] = self.scalar_op(op, ())
            else:
                tensor = self.tensor_op(op, [self.tensors.get(operand) for operand in op.operands])
                if tensor.value.depth > tensors.DEEPEST:
                    tensor = self.stored(tensor)
                elif len({use.owner for use in op.results[0].uses}) > 1:
                    tensor = self.for_several(tensor)
                self.tensors[op.results[0]] = tensor
        for buffer, layout, value in zip(results, signature.results, end.operands, strict=True):
            tensor = self.tensors[value]
            if 1 < (width := layout.element.width) < 8:
                tensor = tensor._replace(value=combine("andi", tensor.value, 2**width - 1))
            self.write(buffer, tensor, layout.strides)
        return Plan(signature, tuple(arguments), tuple(results), tuple(self.kernels))

    def tensor_op(self, op: ir.OpView, operands: list[Any]) -> Tensor:
        shape, element, attributes = shape_of(op.results[0]), element_of(op.results[0]), op.attributes
        match op:
            case migraphx.MlirAsLogicalShapeOp() | migraphx.MlirAsUnderlyingShapeOp():
                return Tensor(shape, operands[0].value)
            case rock.GemmOp(storeMethod="set") if element_of(op.a) in FACTORS and element.width <= 32:
                return self.gemm(op, operands[0], operands[1])
            case rock.ScatterOp():
                return self.scatter(*operands, op.axis)  # type: ignore[call-arg]
        match op.operation.name:
            case "tensor.empty" | "bufferization.alloc_tensor" if not operands:
                return Tensor(shape, const(0, held_as(element)))
            case "arith.constant":
                return self.constant(dense_array(attributes["value"]), shape, element)
            case "tensor.collapse_shape" | "tensor.expand_shape" if len(operands) == 1:
                source = self.bounded(operands[0])
                return tabulate(shape, lambda at: source.at(index.unflatten(index.flatten(at, shape), source.shape)))
            case "tensor.extract_slice" if len(operands) == 1 and len(shape) == len(operands[0].shape):
                source, starts, steps = (
                    self.bounded(operands[0]),
                    attributes["static_offsets"],
                    attributes["static_strides"],
                )
                return tabulate(
                    shape, lambda at: source.at([index.linear([(x, steps[i])], starts[i]) for i, x in enumerate(at)])
                )
            case "tensor.insert_slice" if len(operands) == 2 and len(shape) == len(operands[0].shape):
                update = self.for_reuse(self.bounded(operands[0]))
                return tensors.inserted(
                    update, operands[1], list(attributes["static_offsets"]), list(attributes["static_strides"])
                )
            case "linalg.generic":
                return self.generic(op, operands)
        raise Refusal(op, "cannot be compiled")

    def gemm(self, op: rock.GemmOp, a: Tensor, b: Tensor) -> Tensor:
        shape, element = shape_of(op.c), element_of(op.c)
        rows, columns = shape[:-3:-1] if op.cTransposed else shape[-2:]
        depth = a.shape[-2 if op.aTransposed else -1]
        g, m, n, k = map(index.var, "gmnk", (prod(shape[:-2]), rows, columns, depth))

        def position(first: Expr, second: Expr, transposed: bool) -> list[Expr]:
            return [g, second, first][-len(shape) :] if transposed else [g, first, second][-len(shape) :]

        def factor(tensor: Tensor, value: ir.Value, at: list[Expr]) -> Expr:
            """bf16 holds any smaller float exactly."""
            x = self.bounded(tensor).at(at)
            return (
                x
                if element_of(value) in WIDTHS
                else make("truncf", "bf16", convert("extf", x, element_of(value), "f32"))
            )

        total = "f32" if element.is_float else "i32"
        value = convert(
            "truncf" if element.is_float else "trunci",
            hole("product", total, g, m, n) if depth else const(0, total),
            total,
            element,
            True,
        )
        if not depth:
            return Tensor(shape, value)
        operands = {
            "a": factor(a, op.a, position(m, k, op.aTransposed)),
            "b": factor(b, op.b, position(k, n, op.bTransposed)),
        }
        axes = {"batch": axis(g), "m": axis(m), "n": axis(n), "k": axis(k)}
        return self.anchor("gemm", axes, index.flatten(position(m, n, op.cTransposed), shape), value, shape, **operands)

    def generic(self, op: ir.OpView, operands: list[Tensor]) -> Tensor:
        maps = [list(attribute.value.results) for attribute in op.attributes["indexing_maps"]]
        shape, block = operands[-1].shape, op.regions[0].blocks[0]
        extents = {
            expression.position: n
            for results, tensor in zip(maps, operands, strict=True)
            for expression, n in zip(results, tensor.shape, strict=True)
            if isinstance(expression, ir.AffineDimExpr)
        }
        kept = [getattr(expression, "position", -1) for expression in maps[-1]]
        if -1 in kept or len(extents) != len(op.attributes["iterator_types"]):
            raise Refusal(op, "cannot be compiled, since its result is not indexed by its loops")
        summed = {i: extents[i] for i in sorted(extents) if i not in kept}
        if not all(extents.values()):
            return operands[-1]
        column = index.var("c", prod(summed.values()))
        by_loop = dict(
            zip([*kept, *summed], [*coordinates(shape), *index.unflatten(column, list(summed.values()))], strict=True)
        )
        loops = [by_loop[i] for i in sorted(by_loop)]
        for argument, value, results, tensor in zip(block.arguments, op.operands, maps, operands, strict=True):
            position = [affine(expression, loops) for expression in results]
            if position != coordinates(tensor.shape):
                tensor = self.bounded(tensor)
                self.tensors[value] = tensor = (
                    self.for_reuse(tensor) if prod(extents.values()) > prod(tensor.shape) else tensor
                )
            self.scalars[argument] = tensor.at(position)
        if summed:
            self.scalars[block.arguments[len(operands) - 1]] = so_far = hole("so far", operands[-1].value.type)
        *body, end = block.operations
        for inner in body:
            if inner.operation.name == "cf.assert":
                self.check(
                    self.scalars[inner.operands[0]], self.scalars[block.arguments[0]], inner.attributes["msg"].value
                )
            else:
                self.scalars[inner.results[0]] = self.scalar_op(inner, loops)
        result = self.scalars[end.operands[0]]
        if not summed:
            return Tensor(shape, result)
        if (
            result.op not in REDUCTIONS
            or so_far not in result.args
            or operands[-1].value is not identity(result.op, result.type)
        ):
            raise Refusal(op, "cannot be compiled, since it is not a sum or a maximum")
        term = result.args[result.args[0] is so_far]
        if column.op != "var":
            return Tensor(shape, term)
        row = index.var("r", prod(shape))
        [term] = substitute([term], index.spread(row, axis(*coordinates(shape))))
        return self.anchor(
            "reduce", {"rows": axis(row), "columns": (column,)}, row, reduce(result.op, term, column), shape
        )

    def scalar_op(self, op: ir.OpView, loops: Sequence[Expr]) -> Expr:
        dialect, _, name = op.operation.name.partition(".")
        type_ = Type(str(op.results[0].type))
        if op.operation.name == "tensor.extract":
            source = self.tensors[op.operands[0]] = self.bounded(self.tensors[op.operands[0]])
            position = [self.scalars[value] for value in list(op.operands)[1:]]
            return source.at(list(map(held_within, position, source.shape)))
        if op.operation.name == "linalg.index":
            return loops[int(op.attributes["dim"].value)]
        args = [self.scalars[value] for value in op.operands] if dialect in ("arith", "math") else None
        match name, args:
            case "constant", []:
                held = scalar(str(op.attributes["value"]).split()[0], DTYPES.get(type_, DTYPES["i64"]))
                return (
                    const(held.item(), type_)
                    if type_ in WIDTHS or type_ == INDEX
                    else const(held.view("i1").item(), "i8")
                )
            case "index_cast", [x]:
                return as_index(x) if type_ == INDEX else make(name, type_, x)
            case "addi" | "subi", [x, y] if type_ == INDEX:
                return index.add(x, y, 1 if name == "addi" else -1)
            case "muli", [x, y] if type_ == INDEX and y.low == y.high:
                return index.linear([(x, y.low)])
            case "cmpi" | "cmpf", [x, y]:
                predicates = FLOAT_PREDICATES if name == "cmpf" else INTEGER_PREDICATES
                return make(name, "i1", x, y, attr=predicates[op.attributes["predicate"].value])
            case _, [x] if name in CAST_OPS:
                return convert(
                    name, x, str(op.operands[0].type), type_, "contract" in str(op.attributes.get("fastmath"))
                )
            case _, list() if name in PLAIN_OPS and type_ != INDEX:
                return make(name, held_as(type_), *args or ())
        raise Refusal(op, "cannot be compiled")
