"""Runs batchline and its peers in turn, and reports. It needs only the standard library."""
