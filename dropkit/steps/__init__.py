"""One package per step. `__init__` declares it and imports no large library, `run` computes it, `charts` draws it."""
