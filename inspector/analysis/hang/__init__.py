"""The first divergent rank and collective. Each source becomes a `Trace`, and one analysis reads them all."""
