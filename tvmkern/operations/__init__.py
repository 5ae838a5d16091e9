"""The public operations, by family. Each is one function in the tracing language."""
