"""The link to a node: host key pinning, login, installing the helper, and request framing."""
