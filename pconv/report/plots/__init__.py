"""Figures, rendered with matplotlib."""
