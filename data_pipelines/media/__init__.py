"""Photos and videos -> upright RGB arrays."""
