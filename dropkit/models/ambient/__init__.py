"""Ambient RNA: how much each cell holds, and taking it out."""
