"""A module for each family of operations: its typed methods, and its engines in order."""
