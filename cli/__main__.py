"""`python -m runbus.cli`."""

from .main import main

main()
