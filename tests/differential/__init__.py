"""Holds drawn calls of every family against the reference.

cases.py draws them, and judge.py runs one and says whether it is right. The suite has a short run,
and `make differential` runs for as long as asked.
"""
