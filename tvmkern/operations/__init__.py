"""The public functions, by family: their signatures and documentation."""
