//! What the checks need from the network. Each is fetched once: delete it to fetch it again.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cache, shell};

const SUITE: &str = "trixie";
const PACKAGES: &str = "apparmor,containernetworking-plugins,dbus,docker-buildx,docker-cli,\
    docker-compose,docker.io,iproute2,linux-image-cloud-amd64,pgbouncer,postgresql-client,\
    systemd-sysv,udev";

/// The folder with a Debian guest's kernel and disk.
pub(super) fn guest() -> Result<PathBuf> {
    let guest = shell::root().join("target/guest");
    if guest.join("root.img").exists() {
        return Ok(guest);
    }
    fs::create_dir_all(&guest)?;
    let tree = tempfile::tempdir_in(&guest)?;
    let mut debootstrap = Command::new("debootstrap");
    debootstrap.args(["--variant=minbase", &format!("--include={PACKAGES}"), SUITE]);
    shell::run(debootstrap.arg(tree.path())).context("debootstrap needs Debian, and root")?;
    for name in ["vmlinuz", "initrd.img"] {
        fs::copy(tree.path().join(name), guest.join(name))?;
    }
    // A temporary folder is private, and this one becomes the guest's root.
    shell::run(Command::new("chmod").arg("755").arg(tree.path()))?;
    let draft = guest.join("draft.img");
    let mut format = Command::new("mkfs.ext4");
    shell::run(format.args(["-q", "-F", "-d"]).args([tree.path(), &draft]).arg("4G"))?;
    fs::rename(draft, guest.join("root.img"))?;
    Ok(guest)
}

/// The folder where conda-forge's Kubernetes, etcd and PostgreSQL are installed.
pub(super) fn kubernetes() -> Result<PathBuf> {
    let packages =
        ["kubernetes-server", "kubernetes-node", "kubernetes-client", "etcd", "postgresql"];
    cache::from_conda_forge("kubernetes", &packages)
}
