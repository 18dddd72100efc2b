"""The typed facts of a run, and the file that keeps them."""
