//! Runs tests on Debian's own kernel, under qemu. The machine's files are the guest's, read-only.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use testbed::{fixtures, paths};

use crate::{
    shell::{self, cargo, run},
    tools,
};

const MODULES: [&str; 3] = ["virtio_pci", "9pnet_virtio", "9p"];
/// The processor is emulated, so only the tests that check no times can pass.
const DEFAULT_FILTER: &str = "kernels::";
const VERDICT: &str = "The tests ended with ";

/// Unpacks the kernel without installing it. Returns its folder and its version.
fn kernel() -> Result<(PathBuf, String)> {
    let folder = paths::tools().join("debian-kernel");
    tools::once(&folder, || {
        let about =
            shell::output(Command::new("apt-cache").args(["depends", "linux-image-amd64"]))?;
        let mut names = about.split_whitespace().skip(1);
        let package = names.find(|it| it.starts_with("linux-image-")).context("no kernel")?;
        let downloads = tempfile::tempdir()?;
        run(Command::new("apt-get").current_dir(&downloads).args(["download", "-qq", package]))?;
        let archive = fs::read_dir(&downloads)?.next().context("no download")??.path();
        run(Command::new("dpkg-deb").arg("--extract").args([&archive, &folder]))
    })?;
    let modules = fs::read_dir(folder.join("lib/modules"))?.next().context("no modules")??;
    Ok((folder, modules.file_name().to_string_lossy().into_owned()))
}

fn test_program() -> Result<PathBuf> {
    let arguments = "build --workspace --exclude xtask --all-targets --message-format=json";
    let messages = shell::output(cargo().args(arguments.split(' ')))?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str(line).ok());
    let mut programs = artifacts.filter(|it: &serde_json::Value| it["target"]["name"] == "e2e");
    programs.find_map(|it| it["executable"].as_str().map(PathBuf::from)).context("no tests")
}

/// Writes the guest's first file system, with `scripts/vm-init.sh` and all that it needs.
fn initial_files(kernel: &Path, version: &str, filter: &str, archive: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let at = |name: &str| folder.path().join(name);
    fs::copy("/bin/busybox", at("busybox"))?;
    fs::copy("scripts/vm-init.sh", at("init"))?;
    fs::set_permissions(at("init"), fs::Permissions::from_mode(0o755))?;
    let places = [paths::root(), paths::target(), paths::tools(), test_program()?];
    let settings = places.iter().map(|path| path.display().to_string()).chain([filter.into()]);
    fs::write(at("settings"), settings.map(|line| line + "\n").collect::<String>())?;

    run(Command::new("/sbin/depmod").arg("--basedir").arg(kernel).arg(version))?;
    let mut modprobe = Command::new("/sbin/modprobe");
    modprobe.args(["--show-depends", "--all", "--set-version", version, "--dirname"]).arg(kernel);
    let steps = shell::output(modprobe.args(MODULES))?;
    let mut modules: Vec<&str> = Vec::new();
    for module in steps.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim) {
        if !modules.contains(&module) {
            fs::copy(module, at(&format!("{:02}.ko", modules.len())))?;
            modules.push(module);
        }
    }
    let mut pack = Command::new("sh");
    pack.current_dir(&folder).args(["-c", "find . | ./busybox cpio -o -H newc"]);
    run(pack.stdout(fs::File::create(archive)?))
}

pub fn test(filter: Option<String>) -> Result<()> {
    // The guest can install nothing.
    fixtures::all();
    tools::packages(&["qemu-system-x86", "busybox-static", "kmod"])?;
    let ((kernel, version), archive) = (kernel()?, tempfile::NamedTempFile::new()?);
    initial_files(&kernel, &version, filter.as_deref().unwrap_or(DEFAULT_FILTER), archive.path())?;

    let mut qemu = Command::new("qemu-system-x86_64");
    // With a thread for each emulated CPU, even an untraced JVM often hangs or dies as it starts.
    qemu.args(["-accel", "tcg,thread=single"])
        .args("-cpu Nehalem -smp 2 -m 4G -nic none -display none -no-reboot".split(' '))
        .args(["-serial", "stdio", "-append", "console=ttyS0 quiet panic=-1 mitigations=off"])
        .args([
            "-virtfs",
            "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
        ])
        .arg("-kernel")
        .arg(kernel.join(format!("boot/vmlinuz-{version}")))
        .arg("-initrd")
        .arg(archive.path());
    let mut guest = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut status = None;
    for line in BufReader::new(guest.stdout.take().context("no console")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        println!("{line}");
        status = line.strip_prefix(VERDICT).map(str::to_owned).or(status);
    }
    guest.wait()?;
    ensure!(status.as_deref() == Some("0"), "the tests failed on Linux {version}");
    Ok(())
}
