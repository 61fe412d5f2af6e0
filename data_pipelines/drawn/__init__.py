"""Cartoon faces with exact AU labels, for the demo."""
