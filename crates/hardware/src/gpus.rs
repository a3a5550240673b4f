//! A host's NVIDIA GPUs, as their kernel module and sysfs describe them. No device is opened.

use std::fs;
use std::path::Path;

use rustix::fs::{Access, access};

use crate::parse_list;

#[derive(Clone, Debug, Default)]
pub struct Gpu {
    /// The module may not know it until the GPU has been used.
    pub uuid: Option<String>,
    pub model: String,
    /// The processors that are nearest to it, or none if that is not known.
    pub processors: Vec<usize>,
}

/// The GPUs that this process may open, in the order of their PCI addresses. `root` is usually `/`.
pub fn gpus(root: &Path) -> Vec<Gpu> {
    let folders = fs::read_dir(root.join("proc/driver/nvidia/gpus")).into_iter().flatten();
    let mut folders: Vec<_> = folders.flatten().map(|entry| entry.path()).collect();
    folders.sort();
    folders.iter().filter_map(|folder| read(root, folder)).collect()
}

fn read(root: &Path, folder: &Path) -> Option<Gpu> {
    let text = fs::read_to_string(folder.join("information")).ok()?;
    let field = |name: &str| {
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    };
    // All are listed, even those that a cgroup or a container withholds.
    let is_withheld = field("Device Minor").is_some_and(|minor| {
        access(root.join(format!("dev/nvidia{minor}")), Access::READ_OK).is_err()
    });
    if is_withheld || field("GPU Excluded").or(field("Blacklisted")) == Some("Yes") {
        return None;
    }
    let device = root.join("sys/bus/pci/devices").join(folder.file_name()?);
    let near = fs::read_to_string(device.join("local_cpulist")).unwrap_or_default();
    Some(Gpu {
        uuid: field("GPU UUID").filter(|uuid| !uuid.contains('?')).map(String::from),
        model: field("Model").unwrap_or_default().into(),
        processors: parse_list(near.trim()).unwrap_or_default(),
    })
}
