"""From facts, measurements and logs to findings and a verdict. docs/extending.md shows how to add a check."""
