"""The OUT format, and the objects that read it."""
