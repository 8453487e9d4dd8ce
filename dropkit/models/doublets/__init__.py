"""Doublets: a classifier that tells the cells from sums of pairs."""
