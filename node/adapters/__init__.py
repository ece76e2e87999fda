"""Direct delivery into agent runtimes: a folder for each runtime, and the parts that they share."""
