"""Groups of options that several commands share. The same flag means the same in all of them.

Each module has a class that gives the options' types and meaning, and a function that adds their
flags to a parser. A command's own `Options` class inherits from the groups that it takes.
"""
