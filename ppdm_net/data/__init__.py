"""A party's data, from a source to typed columns to integer codes. The sample data sets are in this directory too."""
