"""What a compile or a run really used, and whether it has changed since.

The compile cache, `--resume`, bisect and a run's provenance all ask this package.
"""
