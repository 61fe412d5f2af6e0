"""What `audd summarise` and `audd agree` do unless told otherwise. Help imports only this."""

HYSTERESIS = 1.0  # in log-odds; 19 in 20 changes from one frame to the next are smaller
SHORTEST = 0.1  # seconds
WHOLE_RECORDING = "recording"  # as a baseline, and as the one trial when none are given
