"""Requests, retries and transfers."""
