//! The Kubernetes API: connecting, health checks and drains.
