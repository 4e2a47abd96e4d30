"""Inject and extract."""
