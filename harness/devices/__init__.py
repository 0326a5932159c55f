"""The devices that run kernels: one protocol, simulated or real."""
