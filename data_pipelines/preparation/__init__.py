"""The one path from a listing of frames to a prepared dataset."""
