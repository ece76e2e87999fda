"""Finishing, exporting, importing, archiving and backing up."""
