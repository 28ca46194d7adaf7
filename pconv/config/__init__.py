"""Parsing of params/ into typed configurations, run IDs and paths. It does not import torch."""
