"""`runbus attach`, and Tab completion."""
