"""The link to a node: pinning, login, installing the helper, and framing."""
