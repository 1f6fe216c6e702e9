version: 1
native: true
summary: TOSA's gather family, with the profiles and extensions that each combination of types needs.

availability:
  versions: ["1.0", 1.1.draft]
  profiles: [pro_int, pro_fp]
  extensions:
    fp8e4m3: &fp {profiles: [pro_fp]}
    fp8e5m2: *fp
    bf16: *fp
    fft: *fp
    int16: &int {profiles: [pro_int]}
    int4: *int
    doubleround: *int
    inexactround: *int
    variable: &either {profiles: [pro_fp, pro_int]}
    controlflow: *either
    dynamic: *either
    int64: {<<: *either, since: 1.1.draft}
    shape: {<<: *either, since: 1.1.draft}
    mxfp: &mx {<<: *fp, since: 1.1.draft}
    mxfp_conv: *mx
    mx_common: *mx
    mx_fp4e2m1: *mx
    mx_fp6e2m3: *mx
    mx_fp6e3m2: *mx
    mx_fp8e4m3: *mx
    mx_fp8e5m2: *mx
    mx_int8: *mx
  elements:
    i1:
    i4:
    i8:
    i16:
    i32:
    i48:
    i64:
    f16:
    f32:
    bf16:
    fp8e4m3: f8E4M3FN
    fp8e5m2: f8E5M2
    fp8e8m0: f8E8M0FNU
    fp6e2m3: f6E2M3FN
    fp6e3m2: f6E3M2FN
    fp4e2m1: f4E2M1FN
    mxint8: "!tosa.mxint8"
    bs32_fp8e8m0_fp4e2m1: "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>"
    bs32_fp8e8m0_fp6e2m3: "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f6E2M3FN>"
    bs32_fp8e8m0_fp6e3m2: "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f6E3M2FN>"
    bs32_fp8e8m0_fp8e4m3: "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f8E4M3FN>"
    bs32_fp8e8m0_fp8e5m2: "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f8E5M2>"
    bs32_fp8e8m0_mxint8: "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:!tosa.mxint8>"
  sets:
    Index: {i32: ~, i64: int64}
    Int: {i8, i16, i32}
    AnyInt: {i1: ~, i8: ~, i16: int16, i32: ~, i64: int64}
    Float: {f16, f32}
    SmallFloat: {bf16: bf16, fp8e4m3: fp8e4m3, fp8e5m2: fp8e5m2}
    Mx: {fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2, mxint8}
    BlockScaled:
      bs32_fp8e8m0_fp4e2m1: mx_fp4e2m1
      bs32_fp8e8m0_fp6e2m3: mx_fp6e2m3
      bs32_fp8e8m0_fp6e3m2: mx_fp6e3m2
      bs32_fp8e8m0_fp8e4m3: mx_fp8e4m3
      bs32_fp8e8m0_fp8e5m2: mx_fp8e5m2
      bs32_fp8e8m0_mxint8: mx_int8
