"""The operator's client, with one module for each feature."""

from .client import Client

__all__ = ["Client"]
