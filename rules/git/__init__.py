"""Running git safely, and packs. Shared by the controller, nodes and clients."""
