"""Runs torch.distributed programs on a fake cluster.

A *coordinator* forks a process for each rank, and lets one run at a time. A rank computes on the
CPU, and tells the coordinator which ops its device would run and what its host waits for. podsim's
engine decides who goes next, what time it is, and whether the job hangs. The coordinator carries
the bytes of collectives and messages, and holds the stores. `rank` has the code of a rank's
process.
"""
