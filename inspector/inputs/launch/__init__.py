"""Finds the engine in a command, a script, a Compose file or a recipe, and what its process will be given."""
