"""Direct delivery into agent runtimes: one file for each runtime, and a bridge that they share."""
