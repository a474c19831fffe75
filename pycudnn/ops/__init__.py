"""A folder for each family of operations.

`__init__.py` has its methods and the order of its engines, and `problem.py` its checks. The rest
are its engines: `reference.py`, `kernel.py` with its templates, `classic.py` and `graph.py`.
"""
