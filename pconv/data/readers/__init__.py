"""Readers for the source formats. `registry` selects the reader of a dataset.

A reader takes a `FileTree` and `SourceOptions`, and returns an `ImageSource`. To add a dataset
layout, register its reader in `registry.READERS`. To add a file format, extend `format_detection`.
"""
