"""TOSA: the export from migraphx, and the meaning of the ops that `opgen run` takes."""
