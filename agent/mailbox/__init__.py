"""An agent's mail, through its spool or through the hub's API."""
