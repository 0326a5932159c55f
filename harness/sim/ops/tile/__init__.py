"""Whole tile ops, as the ISA manual and pto-isa define them."""
