"""What is to be computed, with no memory attached: tensors, dtypes, options and problems."""
