"""Timings of pconv against baseline implementations: python -m benchmarks [PART …]"""
