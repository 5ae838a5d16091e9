"""The elementwise forms, traced and on `tk.Array`, against NumPy."""
