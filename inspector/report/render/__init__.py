"""Turns the sections of any report into text for a terminal, Markdown, HTML or JUnit."""
