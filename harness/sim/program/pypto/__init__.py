"""Reads and runs what PyPTO's compiler produced.

A kernel becomes control flow that starts roots. A root is a graph of tasks. A task runs one leaf
on one core. A leaf is C++ with no branch: calls of PyPTO's tile ops, and sync.
"""
