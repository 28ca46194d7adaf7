"""Formatted tables, and their CSV, Markdown and LaTeX renderers."""
