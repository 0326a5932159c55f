"""Reads a program, and translates it into Python functions that run on the machine."""
