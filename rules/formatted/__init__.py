"""Turns what people and agents write into a tree of typed nodes, for the console and the terminal."""
