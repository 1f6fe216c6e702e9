"""`--migraphx-to-linalg`: the lowering that execution starts with, in upstream's dialects and flat signatures."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints
from opgen_lowerings.conversion import convert_module
from opgen_lowerings.flat import FlatBridges
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.anchors import UpstreamAnchors
from opgen_lowerings.linalg.ops import ToLinalg
from opgen_lowerings.shapes import element_of, shape_of


class TensorViews:
    reshape = staticmethod(tensors.reshape)
    transpose = staticmethod(tensors.transpose)
    broadcast = staticmethod(tensors.broadcast)

    def corner(self, x: ir.Value, shape: Ints) -> ir.Value:
        return tensors.extract_slice(x, [slice(0, n) for n in shape])

    def expand_strides(self, x: ir.Value, shape: Ints) -> ir.Value:
        window = [slice(0, n) for n in shape_of(x)]
        return tensors.insert_slice(
            x, tensors.empty(shape, element_of(x)), window, **{"rock.is_expand_strides": "unit"}
        )


def migraphx_to_linalg(module: ir.Module) -> None:
    convert_module(module, lambda: ToLinalg(UpstreamAnchors()), FlatBridges(TensorViews()))
