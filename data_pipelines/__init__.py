"""Raw datasets and media -> aligned faces -> TFRecord shards -> batches."""
