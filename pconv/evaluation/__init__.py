"""Scoring a trained run. This file must not import torch: the CPU `evaluate` job loads it."""

from pconv.evaluation.frechet import frechet_distance

__all__ = ["frechet_distance"]
