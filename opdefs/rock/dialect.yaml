version: 1
summary: The anchors that kernels are built around. All else in a function is fused into their loads and stores.

constraints:
  Buffer: Tensor | MemRef
  Real: f32 | f16 | bf16

traits:
  WritesLast:
    summary: Writes its last operand. On tensors it has that as its result; on memrefs it has none.
    rules:
      tensors_have_a_result:
        check: is_a(operands[-1], Tensor) == (len(results) == 1)
        message: has a result on tensors, and none on memrefs

enums:
  StoreMethod:
    cases: [set, atomic_add, atomic_max]
  ReduceMethod:
    cases: [sum, max]
  TransformKind:
    cases: [PassThrough, Pad, Slice, Embed, Unmerge, Merge, AddDim, Broadcast, ConstDim]

attributes:
  transform:
    summary: How some upper (view) coordinates `u` give some lower (source) coordinates `l`.
    description: >-
      `PassThrough` is `l = u`. `Pad{left, right, ...}` is `l = u - left`. `Slice{begin, end, ...}` is `l = u + begin`.
      `Embed{coefficients}` is `l = sum(c * u)`. `Unmerge{upper lengths}` is the row-major linear index, and
      `Merge{lower lengths}` its inverse. `AddDim{length}` ignores `u`. `Broadcast{lower lengths}` is
      `l = u mod length`. `ConstDim{value, length, ...}` is `l = value`.
    parameters:
      kind: TransformKind
      parameters: Items[i64]
      upperNames: strings
      upperDims: ints
      lowerNames: strings
      lowerDims: ints
    format: >-
      `<` $kind (`{` $parameters^ `}`)? $upperNames `at` $upperDims `->` $lowerNames `at` $lowerDims `>`
    let:
      ups: len(upperDims)
      lows: len(lowerDims)
      wanted: >-
        0 if kind == "PassThrough" else 2 * lows if kind in ["Pad", "Slice", "ConstDim"]
        else lows if kind == "Merge" else ups
    rules:
      one_name_per_dimension:
        check: len(upperNames) == ups and len(lowerNames) == lows
        message: names {upperNames} -> {lowerNames} for the dimensions {upperDims} -> {lowerDims}
      dimensions:
        check: distinct(upperDims) and distinct(lowerDims) and all(d >= 0 for d in upperDims + lowerDims)
        message: dimensions must be distinct and not negative, not {upperDims} -> {lowerDims}
      one_to_one:
        when: kind in ["PassThrough", "Pad", "Slice", "Broadcast"]
        check: ups == lows
        message: "{kind} maps as many upper dimensions as lower ones, not {ups} to {lows}"
      many_to_one:
        when: kind in ["Embed", "Unmerge"]
        check: lows == 1
        message: "{kind} maps to one lower dimension, not {lows}"
      one_to_many:
        when: kind == "Merge"
        check: ups == 1
        message: Merge maps one upper dimension, not {ups}
      one_to_none:
        when: kind == "AddDim"
        check: ups == 1 and lows == 0
        message: AddDim maps one upper dimension to no lower one, not {ups} to {lows}
      none_to_many:
        when: kind == "ConstDim"
        check: ups == 0
        message: ConstDim maps no upper dimension, not {ups}
      parameter_count:
        check: len(parameters) == wanted
        message: "{kind} from {ups} dimensions to {lows} takes {wanted} parameters, not {len(parameters)}"
      constant_in_range:
        when: kind == "ConstDim"
        check: all(0 <= value < length for value, length in zip(parameters[::2], parameters[1::2]))
        message: each value of ConstDim must be below its length, not {parameters}
    examples:
      - '<Unmerge{2, 3} ["r", "c"] at [0, 1] -> ["flat"] at [0]>'
      - '<Merge{2, 3} ["flat"] at [0] -> ["r", "c"] at [0, 1]>'
      - '<PassThrough ["r"] at [0] -> ["r"] at [0]>'
      - '<Pad{1, 2} ["padded"] at [0] -> ["r"] at [0]>'
      - '<Slice{1, 3} ["part"] at [0] -> ["r"] at [0]>'
      - '<Embed{2, 1} ["o", "tap"] at [0, 1] -> ["i"] at [0]>'
      - '<AddDim{4} ["g"] at [0] -> [] at []>'
      - '<Broadcast{1} ["r"] at [0] -> ["r"] at [0]>'
      - '<ConstDim{0, 4} [] at [] -> ["g"] at [0]>'

  transform_map:
    summary: An affine map from upper coordinates to lower ones, the transforms that it is made of, and both shapes.
    parameters:
      map: affine_map
      transforms: List[Transform]
      upperBounds: ints
      lowerBounds: ints
    format: "`<` $map `by` $transforms `bounds` `=` $upperBounds `->` $lowerBounds `>`"
    alias: transform_map
    rules:
      map_arity:
        check: map.dims == len(upperBounds) and map.results == len(lowerBounds)
        message: a map from {map.dims} dimensions to {map.results} cannot have the bounds {upperBounds} -> {lowerBounds}
      bounds:
        check: all(n >= 0 for n in upperBounds + lowerBounds)
        message: bounds must not be negative, as in {upperBounds} -> {lowerBounds}
      dimensions_in_range:
        check: >-
          all(d < map.dims for t in transforms for d in t.upperDims)
          and all(d < map.results for t in transforms for d in t.lowerDims)
        message: a transform names a dimension outside the bounds {upperBounds} -> {lowerBounds}
    examples:
      - '<affine_map<(d0, d1) -> (d0 * 3 + d1)> by [<Unmerge{2, 3} ["r", "c"] at [0, 1] -> ["flat"] at [0]>] bounds = [2, 3] -> [6]>'
