"""One module a command: ``score.py`` is ``propriety score``, and ``fit_ising.py`` is ``fit ising``.

Each defines a function ``command`` whose parameters are its options and whose docstring is its
help. It calls the library and returns a ``Result``; ``propriety.cli.command`` does the rest.
"""
