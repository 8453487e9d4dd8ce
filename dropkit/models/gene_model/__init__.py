"""dropkick's gene model: its features, the elastic-net path, and cross-validation."""
