gather:
  summary: Pick slices of `data` along an axis. A negative index counts from the end.
  operands:
    data: Shaped
    indices: Shaped[Index]
  attributes:
    axis: {type: i64, default: 0}
  traits: [Pure]
  rules:
    axis_in_range:
      check: -data.rank <= axis < data.rank
      message: axis {axis} is out of range for rank {data.rank}
  let:
    a: axis % data.rank
  results:
    output:
      shape: data.shape[:a] + indices.shape + data.shape[a + 1:]
      element: data.element
  examples:
    - {data: "<4x8xf32, 8x1>", indices: "<3xi32, 1>"}
    - {data: "<2x5x3xf32, 15x3x1>", indices: "<2x4xsi64, 4x1>", axis: -2}

scatter_none:
  summary: "`data` with each of `updates` put at its index along an axis. Of repeated indices, the last wins."
  operands:
    data: Shaped
    indices: Shaped[Index]
    updates: Shaped
  attributes:
    axis: {type: i64, default: 0}
  traits:
    - Pure
    - AllRanksMatch: [data, indices, updates]
    - AllShapesMatch: [indices, updates]
    - AllElementTypesMatch: [data, updates, output]
  rules:
    axis_in_range:
      check: -data.rank <= axis < data.rank
      message: axis {axis} is out of range for rank {data.rank}
    updates_inside:
      check: all(updates.shape[i] <= n for i, n in enumerate(data.shape) if i != axis % data.rank)
      message: off axis {axis}, the updates {updates.shape} reach past the data {data.shape}
  results:
    output:
      shape: data.shape
  examples:
    - {data: "<5x3xf32, 3x1>", indices: "<2x3xi32, 1x0>", updates: "<2x3xf32, 3x1>"}
    - {data: "<3x5xf32, 5x1>", indices: "<2x4xsi64, 4x1>", updates: "<2x4xf32, 4x1>", axis: -1}
