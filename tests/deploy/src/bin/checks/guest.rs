//! The emulated Debian, which runs one platform's script and then powers off.

use std::io::{BufRead, BufReader};
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::support::{copy, in_checkout, run, serve};

/// Mounts the second disk, and runs a script in place of a login. The kernel's hardening and
/// Debian's own AppArmor profiles are slow under emulation. Docker loads the profile that it needs.
const KERNEL_ARGUMENTS: &str = "root=/dev/vda rw console=ttyS0 quiet loglevel=1 panic=-1 \
    mitigations=off init_on_alloc=0 tsc=reliable net.ifnames=0 \
    systemd.show_status=no systemd.default_timeout_start_sec=600 \
    systemd.default_device_timeout_sec=600 systemd.mask=apparmor.service \
    systemd.mount-extra=/dev/vdb:/mnt:ext4:ro \
    systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force";
const PASSED: &str = "every check in the guest passed";

/// What the guest finds in `/mnt`.
pub struct Disk<'a> {
    platform: &'a str,
}

impl<'a> Disk<'a> {
    const FOLDER: &'static str = "disk";

    /// A disk with the scripts, the recipes, and the platform's program as `payments`.
    pub fn new(platform: &'a str) -> Result<Self> {
        let (disk, checks) = (Self { platform }, env::current_exe()?);
        fs::create_dir(Self::FOLDER)?;
        for folder in ["tests/deploy/guest", "docs/deployment/docker", "docs/deployment/systemd"] {
            disk.add(in_checkout(folder).join("."))?;
        }
        let program = checks.with_file_name(format!("on-{platform}"));
        copy(program, Path::new(Self::FOLDER).join("payments"))?;
        disk.add(checks)?;
        Ok(disk)
    }

    pub fn add(&self, path: impl AsRef<Path>) -> Result<()> {
        copy(path, Self::FOLDER)
    }

    /// Boots a guest with no network, shows what its script prints, and fails if that does.
    pub fn check(self) -> Result<()> {
        let mut qemu = self.qemu()?.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut has_passed = false;
        for line in BufReader::new(qemu.stdout.take().expect("it is piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            println!("{line}");
            has_passed |= line.ends_with(PASSED);
        }
        let status = qemu.wait()?;
        ensure!(status.success(), "QEMU ended with {status}");
        ensure!(has_passed, "a check in the guest failed");
        Ok(())
    }

    /// Boots a guest to which our loopback is 10.0.2.2, and whose `port` is on our loopback.
    pub fn serve(self, port: u16) -> Result<()> {
        let network = format!("user,id=host,ipv6=off,hostfwd=tcp:127.0.0.1:{port}-:{port}");
        let card = "virtio-net-pci,netdev=host,romfile=";
        serve("guest", self.qemu()?.args(["-netdev", &network, "-device", card]))
    }

    fn qemu(self) -> Result<Command> {
        let image = path::absolute("disk.img")?;
        run(Command::new("mkfs.ext4").args(["-q", "-d", Self::FOLDER]).arg(&image).arg("512M"))?;
        let script = format!(r#"systemd.run="/mnt/check.sh {}""#, self.platform);
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.current_dir(env::var_os("GUEST").context("GUEST names no folder")?)
            .args(["-accel", "tcg", "-m", "2G", "-nodefaults", "-display", "none"])
            .args(["-serial", "stdio", "-no-reboot", "-snapshot"])
            .args(["-kernel", "vmlinuz", "-initrd", "initrd.img"])
            .args(["-append", &format!("{KERNEL_ARGUMENTS} {script}")])
            .args(["-drive", "file=root.img,format=raw,if=virtio"])
            .args(["-drive", &format!("file={},format=raw,if=virtio", image.display())]);
        Ok(qemu)
    }
}
