"""From the model to files. Decisions are made here; the templates only lay text out."""
