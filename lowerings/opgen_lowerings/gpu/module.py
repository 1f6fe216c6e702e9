"""Assembles the kernels of some functions, their launchers and the prelude that they use into one Python module."""

from __future__ import annotations

import ast
import base64
import builtins
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from opgen.execution.arrays import torch_name
from opgen.execution.layout import Layout
from opgen_lowerings.fusion.expr import Buffer
from opgen_lowerings.fusion.kernels import Kernel, Plan
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.descriptors import Descriptor
from opgen_lowerings.gpu.kernels import attention, check, gemm, pointwise, reduction, scatter
from opgen_lowerings.gpu.spelling import TYPES
from opgen_lowerings.gpu.splitting import for_occupancy
from opgen_lowerings.gpu.tiling import ceil_div

KINDS: dict[str, ModuleType] = {
    "map": pointwise,
    "reduce": reduction,
    "scatter": scatter,
    "gemm": gemm,
    "attention": attention,
}
Retile = Callable[[Kernel, Any], Any]
"""Given a kernel and the tiles that were chosen for it, the tiles to use. Tests and tuning runs supply one."""


@cache
def prelude() -> list[tuple[set[str], str]]:
    """Each statement of the prelude, with the names that it defines."""
    found = []
    for file in ("host.py", "device.py"):
        source = Path(__file__).with_name("prelude").joinpath(file).read_text("utf-8")
        for node in ast.parse(source).body[1:]:
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            text = re.sub(r"  # type: ignore\S*", "", "\n".join(source.splitlines()[first - 1 : node.end_lineno]))
            match node:
                case ast.Import() | ast.ImportFrom():
                    found.append(({alias.asname or alias.name for alias in node.names}, text))
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    found.append(({name}, text))
    return found


def prelude_for(code: str, architecture: Architecture) -> str:
    needed: set[str] = set()
    fresh = code
    while fresh:
        words = set(re.findall(r"(?<![\w.])\w+", fresh))
        texts = {text for names, text in prelude() if names & words} - needed
        needed, fresh = needed | texts, "\n".join(texts)
    ordered = list(dict.fromkeys(text for _, text in prelude() if text in needed))
    imports = [text for text in ordered if text.startswith(("import ", "from "))]
    rest = "\n\n\n".join(text for text in ordered if text not in imports)
    return (
        "\n".join(imports)
        + "\n\n"
        + (rest if architecture.is_nvidia else rest.replace("(not INTERPRETED.value)", "(False)"))
    )


def bodies(plan: Plan, architecture: Architecture, retile: Retile | None) -> Iterator[tuple[str, Body]]:
    checks: list[Kernel] = []

    def alone(kernel: Kernel) -> tuple[str, Body]:
        body = Body(kernel, architecture)
        body.summary, body.programs = "Checks indices.", ceil_div(kernel.extent("rows"), 1024)
        check.emit(kernel, body)
        return "check", body

    for kernel in (part for whole in plan.kernels for part in for_occupancy(whole, architecture)):
        if kernel.kind == "check":
            checks.append(kernel)
            continue
        kind = KINDS[kernel.kind]
        kernel = kind.prepare(kernel)
        body, tiles = Body(kernel, architecture), kind.choose(kernel, architecture)
        kind.emit(kernel, retile(kernel, tiles) if retile else tiles, body)
        while checks:
            if (pending := checks.pop(0)).extent("rows") > body.programs * check.LARGEST_SHARE:
                yield alone(pending)
            else:
                check.emit(pending, body)
        yield kernel.kind, body
    yield from map(alone, checks)


def held(buffer: Buffer) -> str:
    return f"torch.{TYPES['i8' if buffer.type == 'i1' else buffer.type]}"


def operand(layout: Layout, buffer: Buffer) -> str:
    types = f"torch.{torch_name(layout.dtype)}, {held(buffer)}" + ", overlaps=True" * layout.overlaps
    return f'Operand("{layout.name}", {layout.shape}, {layout.strides}, {types})'


def tiled(descriptor: Descriptor) -> str:
    shape, strides, block = (
        [getattr(d, field) for d in descriptor.dimensions] for field in ("extent", "stride", "block")
    )
    return f"Tiled({descriptor.offset}, {shape}, {strides}, {block})"


def function_text(plan: Plan, name: str, stem: str, architecture: Architecture, retile: Retile | None) -> str:
    """`stem` starts the names of the function's private parts."""
    kernels, tables, steps = [], [], []
    known = {*plan.arguments, *plan.results}
    for i, (kind, body) in enumerate(bodies(plan, architecture, retile)):
        kernel = f"{stem}_{kind}_{i}"
        kernels.append(
            "\n".join(
                [
                    "@triton.jit",
                    f"def {kernel}({', '.join(body.parameters.values())}):",
                    f'    """{body.summary}"""',
                    *body.lines,
                ]
            )
        )
        options = "".join(
            f", {key}={value}" for key, value in ({"per_processor": body.per_processor} | body.options).items() if value
        )
        tables.append(f"{kernel.upper()} = Launcher({kernel}, {body.programs}{options})")
        passed = ["device"]
        for parameter, local in body.parameters.items():
            buffer = parameter if isinstance(parameter, Buffer) else parameter.buffer
            if isinstance(parameter, Descriptor):
                tables.append(f"{(view := f'{kernel}_{local}'.upper())} = {tiled(parameter)}")
            passed.append(buffer.name if parameter is buffer else f"{view}.of({buffer.name})")
            if buffer in known:
                continue
            known.add(buffer)
            if buffer.data is None:
                steps.append(f"{buffer.name} = torch.empty({buffer.size}, dtype={held(buffer)}, device=device)")
            else:
                table = f"{stem}_{buffer.name}".upper()
                tables.append(
                    f'{table} = Constant({held(buffer)}, "{base64.b64encode(buffer.data.tobytes()).decode()}")'
                )
                steps.append(f"{buffer.name} = {table}.on(device)")
        steps.append(f"{kernel.upper()}({', '.join(passed)})")
    signature, arguments = plan.signature, [buffer.name for buffer in plan.arguments]
    inputs = [
        operand(layout.stored, buffer) for layout, buffer in zip(signature.arguments, plan.arguments, strict=True)
    ]
    outputs = list(map(operand, signature.results, plan.results))
    lists = ("".join(["    [\n", *(f"        {text},\n" for text in texts), "    ],\n"]) for texts in (inputs, outputs))
    launch = [
        f"def {stem}_launch({', '.join(['device', *arguments, *(buffer.name for buffer in plan.results)])}):",
        *(steps or ["pass"]),
    ]
    return "\n\n\n".join(filter(None, [
        *kernels,
        "\n".join(tables),
        "\n    ".join(launch),
        f"{stem.upper()} = Function(\n{''.join(lists)}    {stem}_launch,\n)",
        f"def {name}({', '.join([*arguments, '*', 'out=None'])}):\n"
        f"    return {stem.upper()}([{', '.join(arguments)}], out)",
    ]))  # fmt: skip


def python_name(name: str) -> str:
    """A function's own name, unless that is not an identifier or the module needs it for something else."""
    used = {
        word
        for names, text in prelude()
        for word in (*names, *(set(re.findall(r"(?<![\w.])\w+", text)) & set(dir(builtins))))
    }
    plain = re.sub(r"^(?=[\d_]|$)", "f", re.sub(r"\W", "_", name, flags=re.ASCII))
    return plain + "_" * (keyword.iskeyword(plain) or plain in used | {"globals"})


def module_text(
    plans: Sequence[Plan], architecture: Architecture, retile: Retile | None = None
) -> tuple[str, list[str]]:
    """The module, and the name of each plan's function in it."""
    names: list[str] = []
    parts = []
    for i, plan in enumerate(plans):
        own, name = plan.signature.name, python_name(plan.signature.name)
        while name in names or (name != own and any(name == other.signature.name for other in plans)):
            name += "_"
        names.append(name)
        parts.append(function_text(plan, name, f"_{name}" + f"_{i}" * (len(plans) > 1), architecture, retile))
        if not own.isidentifier() or keyword.iskeyword(own):
            parts.append(f"globals()[{own!a}] = {name}")
    code = "\n\n\n".join(parts)
    head = (
        f'"""Kernels for {architecture.name}, generated by opgen.\n\n'
        "Each function takes torch tensors in their logical shapes, and returns its results or writes them to `out`.\n"
        '"""'
    )
    return f"{head}\n\n{prelude_for(code, architecture)}\n\n\n{code}\n", names
