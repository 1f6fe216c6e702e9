"""Custom syntax for Python-defined dialects.

MLIR reads and prints such dialects in generic form only, so text is translated on its way in (`inbound`) and on
its way out (`outbound`). Nothing here imports the bindings, so the generator uses it too.
"""
