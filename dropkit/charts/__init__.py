"""Charts as data, and their two renderers: matplotlib and the browser canvas."""
