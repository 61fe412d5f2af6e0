"""What a trained model has learnt: probes, Grad-CAM, t-SNE, and the report that shows them."""
