"""Trace kernels and lower them through ptoas, as a hardware build would.

Only `toolchain` may be imported before the toolchain is activated: the rest loads ptoas.
"""
