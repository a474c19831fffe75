"""The classic engine: cudnnConvolutionForward and its friends."""
