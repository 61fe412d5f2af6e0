"""One module per kind of input. Each only lists frames and labels."""
