"""Devices, random number generators and timing, shared by training and evaluation."""
