"""Corrections to moto, by topic. Importing a module registers its handlers."""

from sandbox.services import (  # noqa: F401
    autoscaling,
    catalogue,
    classic_balancers,
    gateways,
    iam,
    images,
    instances,
    interfaces,
    key_pairs,
    launch_templates,
    lifecycle,
    load_balancers,
    quotas,
    resources,
    routes,
    security_groups,
    simulator,
    volumes,
    vpcs,
)
