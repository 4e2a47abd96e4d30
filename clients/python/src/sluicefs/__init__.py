"""Sluice from Python: a gateway's workspaces, and local ones."""

__all__: list[str] = []
