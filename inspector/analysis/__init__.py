"""What logs, dumps and measurements say, before any of it is judged."""
