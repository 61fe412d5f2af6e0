"""`audd_plus`: AUDD's units, with a student that learns from guessed target labels."""
