"""Order statistics, against NumPy, Bottleneck, SciPy and astropy."""
