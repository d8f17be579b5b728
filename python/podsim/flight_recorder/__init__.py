"""Explains a real hang from the dumps of PyTorch's Flight Recorder. It needs no PyTorch."""
