"""Writing TIR: values, statements, launch formulas, and tensor expressions inside a kernel."""
