"""The passes that give rock ops, and the lowering of rock.expand_strides."""
