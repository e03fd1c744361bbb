"""The daemon: sources -> intake -> pipeline per key -> model -> predictions, beside one store."""
