//! The host's adapters, read from `/sys` so that no library need be loaded to find none.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::mtl::Library;

const CLASSES: &str = "/sys/class";

/// The start of a device's name, and the library that its makers drive it with.
const NATIVE: [(&str, Library); 7] = [
    ("hfi1", Library::Psm2),
    ("qib", Library::Psm),
    ("ipath", Library::Psm),
    ("efa", Library::Ofi),
    ("usnic", Library::Ofi),
    ("cxi", Library::Ofi),
    ("mlx5", Library::Ucx),
];

/// One port of an adapter.
#[derive(Clone, Debug)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub is_active: bool,
    /// As the kernel words them: `ACTIVE`, `InfiniBand`, `100 Gb/sec (4X EDR)`.
    pub state: String,
    pub link_layer: String,
    pub rate: String,
    /// The prefix of an InfiniBand subnet.
    pub subnet: String,
    /// The MTL that is faster on this adapter than verbs.
    pub native: Option<Library>,
    pub has_verbs: bool,
    folder: PathBuf,
}

/// Every port, by device and number.
pub fn survey() -> Vec<Port> {
    survey_in(Path::new(CLASSES))
}

fn survey_in(classes: &Path) -> Vec<Port> {
    let mut ports = Vec::new();
    for (device, folder) in entries(&classes.join("infiniband")) {
        for (number, port) in entries(&folder.join("ports")) {
            ports.extend(
                number.parse().ok().map(|number| Port::read(&device, &folder, number, port)),
            );
        }
    }
    // Slingshot adapters have no verbs and a single port.
    for (device, folder) in entries(&classes.join("cxi")) {
        let port = Port::read(&device, &folder, 1, folder.clone());
        ports.push(Port { is_active: true, has_verbs: false, ..port });
    }
    ports
}

impl Port {
    fn read(device: &str, device_folder: &Path, number: u8, folder: PathBuf) -> Self {
        // Distributions rename devices after their slot, so the driver's name counts too.
        let driver = fs::read_link(device_folder.join("device/driver")).unwrap_or_default();
        let driver = driver.file_name().unwrap_or_default().to_string_lossy();
        let names = [device, driver.trim_start_matches("ib_")];
        let native =
            NATIVE.iter().find(|(start, _)| names.iter().any(|name| name.starts_with(start)));
        let state = line(&folder.join("state")).rsplit(' ').next().unwrap_or_default().to_owned();
        Self {
            device: device.into(),
            number,
            is_active: state == "ACTIVE",
            state,
            link_layer: line(&folder.join("link_layer")),
            rate: line(&folder.join("rate")),
            subnet: line(&folder.join("gids/0"))
                .chars()
                .take("0000:0000:0000:0000".len())
                .collect(),
            native: native.map(|(_, library)| *library),
            has_verbs: true,
            folder,
        }
    }

    /// Whether an item of a list such as `mlx4_0:1,mlx4_1` means this port.
    pub fn is_called(&self, name: &str) -> bool {
        [&self.device, &self.to_string()].iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Such as `RoCE v2`; empty for an unused entry of the address table.
    pub fn address_type(&self, index: u8) -> String {
        line(&self.folder.join(format!("gid_attrs/types/{index}")))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.device, self.number)
    }
}

fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        found.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())).collect();
    found.sort();
    found
}

fn line(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default().trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_adapter_is_known_by_its_driver() {
        let classes = tempfile::tempdir().unwrap();
        let devices = [("ibp3s0", "ib_qib", "4: ACTIVE\n"), ("mlx4_0", "mlx4_core", "2: INIT\n")];
        for (name, driver, state) in devices {
            let device = classes.path().join("infiniband").join(name);
            ["device", "ports/2"]
                .iter()
                .for_each(|folder| fs::create_dir_all(device.join(folder)).unwrap());
            std::os::unix::fs::symlink(
                Path::new("../drivers").join(driver),
                device.join("device/driver"),
            )
            .unwrap();
            fs::write(device.join("ports/2/state"), state).unwrap();
        }
        let ports = survey_in(classes.path());
        let found: Vec<_> =
            ports.iter().map(|port| (port.to_string(), port.is_active, port.native)).collect();
        assert_eq!(
            found,
            [("ibp3s0:2".into(), true, Some(Library::Psm)), ("mlx4_0:2".into(), false, None)]
        );
        assert!(
            ports[1].is_called("MLX4_0")
                && ports[1].is_called("mlx4_0:2")
                && !ports[1].is_called("mlx4_0:1")
        );
    }
}
