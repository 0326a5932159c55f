"""Test suites in the formats of the compiler's own repository, run as they are."""
