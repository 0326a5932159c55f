"""How any layer says that the simulator lacks something."""


class UnsupportedError(Exception):
    """A variant that the simulator does not model. The text names it, such as "dist=US_B8"."""
