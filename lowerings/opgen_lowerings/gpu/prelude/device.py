# mypy: ignore-errors
"""Primitives that Triton lacks, or that its interpreter gets wrong. Each has a portable form."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
PTX = tl.constexpr(not INTERPRETED.value)


def primitive(function):
    """The interpreter takes milliseconds to enter a jitted function, and runs a plain one just as well."""
    return function if INTERPRETED.value else triton.jit(function)


@primitive
def to_bf16(x):
    if INTERPRETED:
        bits = x.to(tl.int32, bitcast=True)
        rounded = tl.where(x != x, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
        return rounded.to(tl.int16).to(tl.bfloat16, bitcast=True)
    else:
        return x.to(tl.bfloat16)


@primitive
def from_bf16(x):
    if INTERPRETED:
        return (x.to(tl.int16, bitcast=True).to(tl.int32) << 16).to(tl.float32, bitcast=True)
    else:
        return x.to(tl.float32)


@primitive
def dot_bf16(a, b, total):
    if INTERPRETED:
        return tl.dot(from_bf16(a), from_bf16(b), total)
    else:
        return tl.dot(a, b, total)


@primitive
def dot_i8(a, b, total):
    """NumPy multiplies floats far faster than integers, and a tile's sums are exact in them."""
    if INTERPRETED:
        product = tl.dot(a.to(tl.float32), b.to(tl.float32)).to(tl.int32)
        return product if total is None else total + product
    else:
        return tl.dot(a, b, total, out_dtype=tl.int32)


@primitive
def top_part(x):
    """The first 8 significant bits of an f32 as a bf16, and the rest."""
    bits = x.to(tl.int32, bitcast=True)
    return (bits >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True), x - (bits & -65536).to(tl.float32, bitcast=True)


@primitive
def dot_f32(a, b, total):
    """On the matrix unit, as precisely as f32: three bf16 hold each value exactly, and of their nine products the
    three that are below an f32's last place are left out. That unit truncates its sums, so `total` is added apart."""
    a0, a = top_part(a)
    a1, a = top_part(a)
    b0, b = top_part(b)
    b1, b = top_part(b)
    small = dot_bf16(a1, b1, dot_bf16(top_part(a)[0], b0, dot_bf16(a0, top_part(b)[0], None)))
    small = dot_bf16(a1, b0, dot_bf16(a0, b1, small))
    product = dot_bf16(a0, b0, tl.where(small == small, small, 0.0))  # the rest of an infinity is NaN
    return product if total is None else total + product


@primitive
def as_fp8(byte, E5M2: tl.constexpr):
    return byte.to(tl.float8e5 if E5M2 else tl.float8e4nv, bitcast=True)


@primitive
def fp8_to_f16(byte, E5M2: tl.constexpr):
    if E5M2:
        return (byte.to(tl.int16) << 8).to(tl.float16, bitcast=True)
    elif INTERPRETED:
        value = ((byte.to(tl.int16) << 7) & -16385).to(tl.float16, bitcast=True) * 256.0
        return tl.where((byte & 127) == 127, float("nan"), value).to(tl.float16)
    else:
        return as_fp8(byte, E5M2).to(tl.float16)


@primitive
def dot_fp8(a, b, total):
    """Hopper keeps 14 bits of such sums, so each tile's are added to `total` apart."""
    if INTERPRETED:
        left = fp8_to_f16(a.to(tl.int8, bitcast=True), a.dtype == tl.float8e5)
        return tl.dot(left, fp8_to_f16(b.to(tl.int8, bitcast=True), b.dtype == tl.float8e5), total)
    else:
        return tl.dot(a, b, total, max_num_imprecise_acc=a.shape[1])


@primitive
def truth(x):
    """A scalar condition that is about to meet a block. The interpreter would spread it in its operands' type."""
    if INTERPRETED:
        return tl.where(x, True, False)
    else:
        return x


@primitive
def maximum(x, y):
    return tl.maximum(x, y, tl.PropagateNan.ALL)


@primitive
def minimum(x, y):
    return tl.minimum(x, y, tl.PropagateNan.ALL)


@primitive
def row_maximum(x):
    """NaN propagates."""
    last: tl.constexpr = len(x.shape) - 1
    if INTERPRETED:
        return tl.max(x, last) + tl.sum(tl.where(x != x, x, 0.0), last)
    else:
        return tl.reduce(x, last, maximum)


@primitive
def rint(x):
    if INTERPRETED:
        below = tl.floor(x)
        odd = tl.floor(below * 0.5) * 2 != below
        return tl.where((x - below > 0.5) | ((x - below == 0.5) & odd), below + 1, below)
    else:
        return libdevice.rint(x)


@primitive
def tanh(x):
    if INTERPRETED:
        wide = x.to(tl.float64)
        return tl.where(tl.abs(wide) < 1e-5, wide, 1 - 2 / (tl.exp(2 * wide) + 1)).to(x.dtype)
    else:
        return libdevice.tanh(x)


@primitive
def short_tanh(x):
    """Good to 11 bits."""
    if PTX:
        return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    else:
        return tanh(x)


@primitive
def short_reciprocal(x):
    """Good to one unit in the last place, with subnormals as zero."""
    if PTX:
        return tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    else:
        return 1.0 / x


@primitive
def short_sigmoid(x):
    """Good to 17 bits over the range of f16. The reciprocal is found by Newton's method: the special function unit is
    what limits an epilogue, and this way it has only the exponential to do."""
    divisor = 1.0 + tl.exp2(minimum(x * -1.4426950408889634, 64.0))
    result = (0x7EF311C7 - divisor.to(tl.int32, bitcast=True)).to(tl.float32, bitcast=True)
    result += result * (1.0 - divisor * result)
    return result + result * (1.0 - divisor * result)


@primitive
def power(x, y):
    x, y = tl.broadcast(x, y)
    if INTERPRETED:
        size = tl.exp(y.to(tl.float64) * tl.log(tl.abs(x).to(tl.float64))).to(x.dtype)
        size = tl.where((y == 0) | (x == 1) | ((x == -1) & (y == y)), 1.0, size).to(x.dtype)
        is_odd = (tl.floor(y) == y) & (tl.floor(y * 0.5) * 2 != y)
        is_undefined = (x < 0) & (x > float("-inf")) & (tl.floor(y) != y)
        return tl.where(is_undefined, float("nan"), tl.where(is_odd & ((x < 0) | (1 / x < 0)), size * -1.0, size))
    else:
        return libdevice.pow(x, y)


@primitive
def integer_power(x, y):
    x, y = tl.broadcast(x, y)
    result = tl.full(x.shape, 1, x.dtype)
    for _ in range(x.dtype.primitive_bitwidth - 1):
        result = tl.where((y & 1) != 0, result * x, result)
        x, y = x * x, y >> 1
    return result


@primitive
def check_on_device(holds, value, message: tl.constexpr):
    tl.device_assert(holds, message)


def check_on_host(holds, value, message):
    """The interpreter can do better than the device: it names the value."""
    for bad in value.handle.data[~holds.handle.data].flat:
        raise IndexError(str(getattr(message, "value", message)).replace("index", f"index {bad}", 1))


check = check_on_host if INTERPRETED.value else check_on_device


@primitive
def mul_bf16(x, y):
    if INTERPRETED:
        return to_bf16(from_bf16(x) * from_bf16(y))
    else:
        return x * y


@primitive
def sub_bf16(x, y):
    if INTERPRETED:
        return to_bf16(from_bf16(x) - from_bf16(y))
    else:
        return x - y


@triton.constexpr_function
def planting(high, magic, one, bias, kind):
    """PTX that makes floats of four nibbles: each is put in the low bits of a power of two, which is then taken off."""
    spread = f"prmt.b32 a, $2, 0, 0x4140; prmt.b32 b, $2, 0, 0x4342; {'shr.u32 a, a, 4; shr.u32 b, b, 4;' * high}"
    planted = "".join(
        f"lop3.b32 {x}, {x}, 0x000f000f, {magic * 0x10001}, 0x6a; fma.rn.{kind}x2 ${i}, {x}, one, bias; "
        for i, x in enumerate("ab")
    )
    start = f".reg .b32 a, b, one, bias; mov.b32 one, {one * 0x10001}; mov.b32 bias, {bias * 0x10001};"
    return f"{{ {start} {spread} {planted} }}"


@primitive
def nibble(byte, HIGH: tl.constexpr, SIGNED: tl.constexpr):
    code = (byte.to(tl.int32) >> (4 * HIGH)) & 15
    return ((code ^ (8 * SIGNED)) - 8 * SIGNED).to(tl.float32)


@primitive
def nibble_to_bf16(byte, HIGH: tl.constexpr, SIGNED: tl.constexpr):
    if PTX:
        code: tl.constexpr = planting(HIGH, 0x4300 + 8 * SIGNED, 0x3F80, 0xC300 + 8 * SIGNED, "bf16")
        return tl.inline_asm_elementwise(code, "=r,=r,r", [byte], tl.bfloat16, True, 4)
    else:
        return to_bf16(nibble(byte, HIGH, SIGNED))


@primitive
def nibble_to_f16(byte, HIGH: tl.constexpr, SIGNED: tl.constexpr):
    if PTX:
        code: tl.constexpr = planting(HIGH, 0x6400 + 8 * SIGNED, 0x3C00, 0xE400 + 8 * SIGNED, "f16")
        return tl.inline_asm_elementwise(code, "=r,=r,r", [byte], tl.float16, True, 4)
    else:
        return nibble(byte, HIGH, SIGNED).to(tl.float16)


@triton.constexpr_function
def placing(high):
    """PTX that decodes four 4-bit floats: one multiplication places sign and magnitude, and another fixes the bias."""
    mask, spread = (0x00F000F0, 0x104) if high else (0x000F000F, 0x1040)
    placed = "".join(
        f"and.b32 {x}, {x}, {mask}; mul.lo.u32 {x}, {x}, {spread}; and.b32 {x}, {x}, 0x81c081c0; "
        f"fma.rn.bf16x2 ${i}, {x}, up, zero; "
        for i, x in enumerate("ab")
    )
    start = "mov.b32 up, 0x7e807e80; mov.b32 zero, 0x80008000; prmt.b32 a, $2, 0, 0x4140; prmt.b32 b, $2, 0, 0x4342;"
    return f"{{ .reg .b32 a, b, up, zero; {start} {placed} }}"


@primitive
def e2m1_to_bf16(byte, HIGH: tl.constexpr):
    if PTX:
        return tl.inline_asm_elementwise(placing(HIGH), "=r,=r,r", [byte], tl.bfloat16, True, 4)
    else:
        code = byte.to(tl.int32) >> (4 * HIGH)
        return to_bf16((((code & 8) << 28) | ((code & 7) << 22)).to(tl.float32, bitcast=True) * 2.0**126)
