"""Cases: how they are written, found and loaded."""
