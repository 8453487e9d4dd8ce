"""Models: arrays in, frozen dataclasses out. They do not depend on AnnData, options or files."""
