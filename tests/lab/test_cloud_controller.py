"""The real cloud controller makes balancers under its role. The final delete sweeps them."""

from lab import workloads
from lab.account import client


def expose(cluster, name, **annotations):
    """The name of the Service's balancer."""
    pods, service = workloads.web(name, 1)
    service["spec"]["type"] = "LoadBalancer"
    prefix = "service.beta.kubernetes.io/aws-load-balancer-"
    service["metadata"]["annotations"] = {prefix + key: text for key, text in annotations.items()}
    cluster.create(pods, service)
    return workloads.await_balancer(cluster, "service", name)


def test_a_service_gets_a_classic_balancer_with_the_workers_behind_it(cluster):
    host = expose(cluster, "classic")
    balancers = client("elb").describe_load_balancers()["LoadBalancerDescriptions"]
    (balancer,) = (each for each in balancers if each["DNSName"] == host)
    behind = {instance["InstanceId"] for instance in balancer["Instances"]}
    assert behind == cluster.instances("by-*").keys()
    assert len(balancer["Subnets"]) == 3


def test_a_network_balancer_leads_to_the_pod(cluster):
    host = expose(cluster, "network", type="nlb", **{"cross-zone-load-balancing-enabled": "true"})
    answer = workloads.await_answer(f"http://{host}/")
    (pod,) = cluster.get("pods", "--selector=app=network")["items"]
    assert answer == pod["spec"]["nodeName"]
