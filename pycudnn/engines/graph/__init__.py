"""The graph engine: cuDNN's backend API."""
