"""What the `goldens` commands do."""
