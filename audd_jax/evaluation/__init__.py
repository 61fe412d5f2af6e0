"""Split protocols, scoring, metrics and tables."""
