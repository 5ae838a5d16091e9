"""NumPy's optional arguments: masks, edges, weights and density."""
