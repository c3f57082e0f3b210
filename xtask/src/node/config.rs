//! The node's network, and the settings of containerd and the kubelet.

use std::path::Path;

use serde_json::{Value, json};

pub(super) const NODE_NAME: &str = "node";
pub(super) const NODE_IP: &str = "10.88.0.1";
pub(super) const POD_RANGE: &str = "10.88.0.0/16";
pub(super) const PAUSE_IMAGE: &str = "localhost/pause:1";

/// Runs first in the new namespaces, and stays as process 1 to reap orphans.
///
/// Some paths of containerd and the kubelet cannot be set, so their parents are made private. The
/// kubelet would change kernel settings for the whole machine, so it is shown the values it wants.
pub(super) const SETUP: &str = r#"
set -e
export PATH="$PATH:/usr/sbin:/sbin"
mount --make-rshared /
for private in /run /var/lib /var/log; do mount -t tmpfs tmpfs $private; done
for wanted in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${wanted#*=}" > "$copy"
  [ ! -e "/proc/sys/${wanted%=*}" ] || mount --bind "$copy" "/proc/sys/${wanted%=*}"
done
ip link set lo up
ip link add pods address 02:00:00:00:00:01 type bridge
ip address add "$NODE_IP/16" dev pods
ip link set pods up
ip route add default dev pods
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables || { echo "run: modprobe br_netfilter"; exit 1; }
"$@"
exit
"#;

pub(super) fn containerd(folder: &Path, cni_plugins: &Path) -> String {
    let (folder, cni_plugins) = (folder.display(), cni_plugins.display());
    format!(
        r#"version = 2
root = "{folder}/containerd"
state = "{folder}/state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "{folder}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{cni_plugins}"
conf_dir = "{folder}/cni"
"#
    )
}

pub(super) fn network() -> Value {
    json!({
        "cniVersion": "0.4.0",
        "name": "pods",
        "plugins": [
            {
                "type": "bridge",
                "bridge": "pods",
                "isGateway": true,
                "hairpinMode": true,
                "ipam": {
                    "type": "host-local",
                    "ranges": [[{"subnet": POD_RANGE, "gateway": NODE_IP}]],
                    "routes": [{"dst": "0.0.0.0/0"}],
                },
            },
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    })
}

pub(super) fn kubelet(folder: &Path) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}/containerd.sock", folder.display()),
        // Nothing outside the private network can reach the kubelet.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failCgroupV1": false,
        "failSwapOn": false,
        "localStorageCapacityIsolation": false,
        "maxPods": 250,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
        "podLogsDir": folder.join("pod-logs"),
        "volumePluginDir": folder.join("volume-plugins"),
    })
}
