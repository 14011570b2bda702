"""The node lab: boots the instances of a sandboxed AWS account as real systemd machines."""
