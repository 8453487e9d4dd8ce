"""The order of the steps, the tasks and their output files, `Job`, and migrations of stored results."""
