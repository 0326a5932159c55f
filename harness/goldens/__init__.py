"""Expected outputs: how they are made, stored and compared."""
