"""The engine's answers as plain text."""
