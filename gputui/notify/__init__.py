"""Telling the user of new warnings and of the end of a run, through a command of their own."""
