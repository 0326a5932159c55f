"""Batches: many iterations of a loop, or many blocks, run at once as array operations.

A batch changes nothing until all of it has run and proved its iterations independent. On any
doubt it is dropped and they run one by one, so both ways give the same values and findings.
"""
