"""Puts settings into the user's own files, in memory, with their comments and order kept."""
