"""The upstream programs that the lab builds from source, and their versions."""

from lab.go_modules import Module

# By Kubernetes version: what kedger or kubeadm pairs with it.
ETCD = {"1.36.8": "3.6.16", "1.37.3": "3.7.3"}
COREDNS = {"1.36.8": "1.14.2", "1.37.3": "1.14.6"}
KUBERNETES_VERSIONS = tuple(ETCD)


def kubernetes(version: str) -> Module:
    major, minor, patch = version.split(".")
    fields = (f"gitVersion=v{version}", f"gitMajor={major}", f"gitMinor={minor}")
    packages = ("k8s.io/component-base/version", "k8s.io/client-go/pkg/version")
    stamps = tuple(f"{package}.{field}" for package in packages for field in fields)
    return Module(
        "k8s.io/kubernetes", f"v{version}", stamps, siblings=f"v0.{minor}.{patch}", busy=True
    )


def etcd(part: str, version: str) -> Module:
    return Module(f"go.etcd.io/etcd/{part}/v3", f"v{version}", busy=True)


def coredns(version: str) -> Module:
    return Module("github.com/coredns/coredns", f"v{version}")


CLOUD_CONTROLLER = Module(
    "k8s.io/cloud-provider-aws",
    "v1.37.1",
    ("k8s.io/component-base/version.gitVersion=v1.37.1",),
    unreplaced=("github.com/google/cel-go",),
    busy=True,
)
CONTAINERD = Module(
    "github.com/containerd/containerd/v2",
    "v2.3.6",
    ("github.com/containerd/containerd/v2/version.Version=v2.3.6",),
    busy=True,
)
RUNC = Module("github.com/opencontainers/runc", "v1.5.1", tags="seccomp", cgo=True)
CNI_PLUGINS = Module("github.com/containernetworking/plugins", "v1.9.1")
CILIUM = Module(
    "github.com/cilium/cilium",
    "v1.19.11",
    ("github.com/cilium/cilium/pkg/version.ciliumVersion=1.19.11",),
    tags="osusergo,ipam_provider_operator",
)
EBS_DRIVER = Module(
    "github.com/kubernetes-sigs/aws-ebs-csi-driver",
    "v1.63.1",
    ("github.com/kubernetes-sigs/aws-ebs-csi-driver/pkg/driver.driverVersion=v1.63.1",),
)
CSI_PROVISIONER = Module("github.com/kubernetes-csi/external-provisioner/v6", "v6.3.0")
CSI_RESIZER = Module("github.com/kubernetes-csi/external-resizer/v2", "v2.3.1")
# The tags of these two are no versions of their Go modules, so commits stand in for them.
CSI_REGISTRAR = Module(
    "github.com/kubernetes-csi/node-driver-registrar", "v1.3.1-0.20261123145223-94d9281501c9"
)
CSI_LIVENESS = Module(
    "github.com/kubernetes-csi/livenessprobe", "v1.1.1-0.20261123145223-11bc0d8e45f8"
)
METRICS_SERVER = Module(
    "sigs.k8s.io/metrics-server", "v0.8.1", ("k8s.io/client-go/pkg/version.gitVersion=v0.8.1",)
)
BALANCER_CONTROLLER = Module("sigs.k8s.io/aws-load-balancer-controller/v3", "v3.5.0")
IDENTITY_WEBHOOK = Module("github.com/aws/amazon-eks-pod-identity-webhook", "v0.6.17")
AUTHENTICATOR = Module("sigs.k8s.io/aws-iam-authenticator", "v0.7.20")
GINKGO = Module("github.com/onsi/ginkgo/v2", "v2.32.0")
