"""One mixture model of a library's barcodes: errors, empty droplets, and droplets with a cell of one of K types."""
