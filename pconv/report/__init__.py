"""Rendering of results as tables, figures and text. This package never imports torch."""
