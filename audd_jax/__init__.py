"""Facial Action Unit detection that adapts to a new dataset or camera."""
