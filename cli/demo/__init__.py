"""`runbus demo`."""
