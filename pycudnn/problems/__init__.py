"""What is to be computed, with no memory attached: shapes, dtypes, options and plans."""
