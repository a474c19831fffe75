"""The reference engine: what each operation means, in plain NumPy and float64."""
