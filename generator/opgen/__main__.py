from opgen.cli import script

script()
