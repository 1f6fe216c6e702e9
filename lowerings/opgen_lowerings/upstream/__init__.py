"""Passes that stand in for what upstream's own lack or get wrong, on the way from an export to the JIT."""
