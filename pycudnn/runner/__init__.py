"""The one path of every call. It knows no operation, and owns the rules that hold for all."""
