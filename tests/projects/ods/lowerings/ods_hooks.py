class Bounds:
    """`2 to %n`, or just `%n`. A loop over i1 has no start."""

    @staticmethod
    def parse(reader, types):
        start = None if reader.at_operand() or types == ["i1"] else reader.integer()
        if start is not None:
            reader.expect("to")
        return start, [reader.operand()]

    @staticmethod
    def print(types, start, bound):
        return bound[0] if start is None else f"{start} to {bound[0]}"
