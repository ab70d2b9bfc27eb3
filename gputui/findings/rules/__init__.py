"""One file for each kind of finding. `engine.py` says which run, and which outranks which."""
