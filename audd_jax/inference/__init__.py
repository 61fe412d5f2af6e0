"""A trained model on a lab's own photos and videos, and its export."""
