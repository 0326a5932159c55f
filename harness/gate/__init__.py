"""The release gate: results files, a baseline and a policy in, go or no-go out."""
