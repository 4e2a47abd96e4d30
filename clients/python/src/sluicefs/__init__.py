"""Sluice from Python."""
