"""What each primitive computes, as a tensor expression over any tensors, with no target named.

Every tensor has the axes (outer, place, inner). A line lies along the middle one, and a value for
each line has length 1 there. `compose.py` joins the primitives of a graph into one expression.
"""
