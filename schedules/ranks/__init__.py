"""Order statistics, in what the CPU's templates and the GPU's have in common. None sorts a line."""
