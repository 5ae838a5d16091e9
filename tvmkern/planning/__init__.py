"""From a graph and its operands' layouts to a plan: which kernels, on which memory, in what order.

`graphs.py` walks the graph, and has a file of rules for each kind of primitive.
"""
