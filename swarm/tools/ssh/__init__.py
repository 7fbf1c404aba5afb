"""Reaching an SSH host, for the `ssh` back end and for the spool."""
