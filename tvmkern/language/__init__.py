"""The tracing language: what an operation is written in, and the graph that it becomes."""
