from .claude.window import ALWAYS_LOAD

__all__ = ["ALWAYS_LOAD"]
