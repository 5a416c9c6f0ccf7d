//! A cluster of one node, which is the guest. Its control plane and its database are on our
//! loopback, where they need no emulation.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::guest::Disk;
use crate::support::{copy, in_checkout, run, serve, wait_until};

/// These three are also in the files under `cluster`.
pub const NODE_PORT: u16 = 30080;
pub const DATABASE: &str = "postgres://payments:only-for-checks@127.0.0.1/payments";
const SECRET: &str = "only-for-checks";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    programs: PathBuf,
}

impl Cluster {
    pub fn start(installation: &Path) -> Result<Self> {
        let cluster = Self { programs: installation.join("bin") };
        run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        // Every server uses this one certificate, which is its own authority.
        run(&mut cluster.command(
            "openssl req -x509 -newkey rsa:2048 -noenc -keyout server.key -out server.crt \
             -subj /CN=checks -addext subjectAltName=DNS:postgres,IP:127.0.0.1,IP:10.0.2.2",
        ))?;
        cluster.boot_node()?;
        cluster.start_database()?;
        cluster.start_control_plane()?;
        lay_out_manifests()?;
        wait_until("the node has joined", || {
            let console = String::from_utf8_lossy(&fs::read("guest.log")?).into_owned();
            ensure!(!console.contains("FAILED at"), "the guest failed:\n{console}");
            Ok(console.contains("Successfully registered node"))
        })?;
        cluster.kubectl("wait node/guest --for=condition=Ready --timeout=15m")?;
        print!("== {}", run(&mut cluster.command("kubelet --version"))?);
        print!("== {}", run(&mut cluster.command("postgres --version"))?);
        Ok(cluster)
    }

    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        run(&mut self.command(&format!("kubectl --cache-dir=cache {arguments}")))
    }

    /// A call of one of the installed programs. No word of `line` can have a space in it.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(self.programs.join(words.next().expect("it has a name")));
        command.args(words).env_clear().env("KUBECONFIG", "host.kubeconfig");
        command
    }

    fn boot_node(&self) -> Result<()> {
        let disk = Disk::new("kubernetes")?;
        write_kubeconfig("node.kubeconfig", "10.0.2.2")?;
        disk.add("node.kubeconfig")?;
        disk.add("server.crt")?;
        disk.add(self.programs.join("kubelet"))?;
        disk.add(self.programs.join("kube-proxy"))?;
        disk.serve(NODE_PORT)
    }

    fn start_database(&self) -> Result<()> {
        fs::set_permissions(".", Permissions::from_mode(0o755))?;
        fs::write("password", SECRET)?;
        fs::create_dir("database")?;
        for path in ["database", "password", "server.crt", "server.key"] {
            chown(path, Some(NOBODY), None)?;
        }
        let initdb = "initdb database --no-sync --encoding=UTF8 --username=payments \
            --pwfile=password --auth=scram-sha-256";
        run(self.command(initdb).uid(NOBODY))?;
        let postgres = "postgres -D database --listen_addresses=127.0.0.1 \
            --unix_socket_directories= --shared_memory_type=mmap --dynamic_shared_memory_type=mmap \
            --ssl=on --ssl_cert_file=../server.crt --ssl_key_file=../server.key";
        serve("postgres", self.command(postgres).uid(NOBODY))?;
        let mut create = self.command("createdb --host=127.0.0.1 --username=payments payments");
        wait_until("PostgreSQL answers", || Ok(run(create.env("PGPASSWORD", SECRET)).is_ok()))
    }

    fn start_control_plane(&self) -> Result<()> {
        write_kubeconfig("host.kubeconfig", "127.0.0.1")?;
        fs::write("tokens.csv", format!("{SECRET},checks,checks,system:masters\n"))?;
        let etcd = "etcd --data-dir=etcd --listen-peer-urls=http://127.0.0.1:2380 \
            --listen-client-urls=http://127.0.0.1:2379 \
            --advertise-client-urls=http://127.0.0.1:2379";
        serve("etcd", &mut self.command(etcd))?;
        let api = "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \
            --advertise-address=10.0.2.2 --endpoint-reconciler-type=none \
            --min-request-timeout=7200 \
            --tls-cert-file=server.crt --tls-private-key-file=server.key \
            --token-auth-file=tokens.csv --service-cluster-ip-range=10.96.0.0/24 \
            --service-account-issuer=checks --service-account-key-file=server.key \
            --service-account-signing-key-file=server.key \
            --disable-admission-plugins=ServiceAccount";
        serve("kube-apiserver", &mut self.command(api))?;
        wait_until("the API server is ready", || Ok(self.kubectl("get --raw=/readyz").is_ok()))?;

        let client = "--kubeconfig=host.kubeconfig --leader-elect=false --secure-port=0";
        serve("kube-scheduler", &mut self.command(&format!("kube-scheduler {client}")))?;
        // An emulated node can be late with its heartbeat.
        let manager = format!(
            "kube-controller-manager {client} --node-monitor-grace-period=1h \
             --flex-volume-plugin-dir=plugins"
        );
        serve("kube-controller-manager", &mut self.command(&manager))
    }
}

fn write_kubeconfig(path: &str, host: &str) -> Result<()> {
    let cluster =
        json!({ "server": format!("https://{host}:6443"), "certificate-authority": "server.crt" });
    let config = json!({
        "clusters": [{ "name": "checks", "cluster": cluster }],
        "users": [{ "name": "checks", "user": { "token": SECRET } }],
        "contexts": [{ "name": "checks", "context": { "cluster": "checks", "user": "checks" } }],
        "current-context": "checks",
    });
    Ok(fs::write(path, config.to_string())?)
}

/// Makes the kustomizations `direct` and `sidecar`, which build on the manual's.
fn lay_out_manifests() -> Result<()> {
    copy(in_checkout("docs/deployment/kubernetes"), "recipe")?;
    copy(in_checkout("tests/deploy/cluster/."), ".")?;
    copy("server.crt", "direct")?;
    copy("recipe/pgbouncer.yaml", "sidecar")
}
