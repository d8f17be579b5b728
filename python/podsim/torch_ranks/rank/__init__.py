"""What a rank's process puts in place of CUDA and NCCL.

Each process has one of every object here.
"""
