"""CSV, TSV, Parquet and DataFrames, wide or long."""
