"""Reports, notebooks and figures, all made from what the steps stored."""
