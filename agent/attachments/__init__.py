"""An agent's side of attachments: which files it may send, and where those that it receives lie."""
