"""What generated dialects call: values, text, diagnostics, verification, builders and passes."""
