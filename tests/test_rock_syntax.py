"""The rock dialect's custom attributes and multi-line syntax."""

import pytest

import opgen
from opgen.runtime.mlir import ir
from opgen.runtime.values import AffineMap
from opgen_dialects import rock

MAP = "affine_map<(d0, d1) -> (d0 * 3 + d1)>"
REST = ' by [<Unmerge{2, 3} ["r", "c"] at [0, 1] -> ["flat"] at [0]>] bounds = [2, 3] -> [6]>'
VIEW = """module {{
  func.func @f(%arg0: memref<6xf32>) {{
    %0 = rock.transform %arg0 by {} : memref<6xf32> to memref<2x3xf32>
    return
  }}
}}
"""
ALIASED = f"#map = {MAP}\n#transform_map = #rock.transform_map<#map{REST}\n" + VIEW.format("#transform_map")


@pytest.mark.parametrize(
    "text",
    [
        ALIASED,
        ALIASED.replace("#map", "#other").replace("#transform_map", "#t"),
        VIEW.format(f"<{MAP}{REST}"),
        VIEW.format(f"#rock.transform_map<{MAP}{REST}".replace("<Unmerge", "#rock.transform<Unmerge")),
        f"#m = {MAP}\n" + VIEW.format(f"<#m{REST}"),
    ],
)
def test_a_transform_map_reads_in_any_form_and_prints_through_aliases(text):
    module = opgen.parse(text)
    assert str(module) == str(opgen.parse(module.text(generic=True))) == ALIASED
    assert module.text(inline=True).strip() == VIEW.format(f"<{MAP}{REST}").strip()


def test_an_alias_means_what_its_own_file_says():
    opgen.parse(ALIASED)
    with pytest.raises(opgen.Error, match=r":2:18: error: '#rock.transform_map' a map from 1 dimensions"):
        opgen.parse(ALIASED.replace(MAP, "affine_map<(d0) -> (d0)>"))


def test_a_transform_is_built_from_python():
    def view(*lengths):
        step = rock.Transform("Unmerge", lengths, ("r", "c"), (0, 1), ("flat",), (0,))
        transform = rock.TransformMap(AffineMap("(d0, d1) -> (d0 * 3 + d1)"), (step,), (2, 3), (6,))
        return rock.TransformOp.build(block.arguments[0], transform=transform)

    module = opgen.parse("func.func @f(%x: memref<6xf32>) { return }")
    block = module.ir.body.operations[0].regions[0].blocks[0]
    with opgen.context(), ir.Location.unknown(), ir.InsertionPoint.at_block_begin(block):
        assert view(2, 3).transform.transforms[0].kind == "Unmerge"
        with pytest.raises(ValueError, match="takes 2 parameters, not 1"):
            view(6)
    assert str(module) == ALIASED
