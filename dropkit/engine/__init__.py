"""The step interface, provenance and the runner. Nothing here imports or names a step."""
