"""Batches that stay on Spark's executors. pyspark is an extra, so import these modules lazily."""
