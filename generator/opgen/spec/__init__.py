"""From YAML to the checked model of a dialect: `source`, then `schema`, then `resolve` into `model`."""
