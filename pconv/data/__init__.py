"""Conversion of dataset sources to stored subsets. This package never imports torch."""
