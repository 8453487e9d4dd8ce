"""Shared utilities: options, errors, threads, the count matrix and stored records."""
