"""Holds each write of a kedger command against its own preview, and against etcd's quorum."""
