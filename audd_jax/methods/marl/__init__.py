"""MARL (Cao et al., 2022): meta-learning across subjects, then relations between AUs."""
