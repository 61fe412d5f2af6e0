"""A prepared dataset on disk: TFRecord shards in a TFDS folder, and an index beside them."""
